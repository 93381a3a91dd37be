"""The variants of a protocol's perturbations, seeded for one case.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import hashlib
from collections import Counter
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ..errors import InputError, Parameter
from ..features.variant import Variant
from ..images.case import Case
from ..images.regions import build_region_mask
from ..protocol.perturbations import Perturbation
from ..protocol.settings import Protocol
from .families.readers import add_readers

UNPERTURBED = "unperturbed"
MAX_VARIANTS = 1000


class NamedVariant(NamedTuple):
    """One variant of one family."""

    family: str
    name: str
    variant: Variant


def add_case_readers(case: Case, protocol: Protocol) -> Protocol:
    """Return `protocol` with a family that compares the readers of `case`, if it has several."""
    return add_readers(protocol, 1 + max(len(phase.other_readers) for phase in case.phases.values()))


def build_variants(case: Case, protocol: Protocol, seed: int = 0) -> list[NamedVariant]:
    """List the variants of every family. Each family starts with its unperturbed variant.

    Random variants are seeded by `seed` and by the case's voxels. So they differ between cases, and do not
    depend on a case's identifier, its index in a list, its storage order or its crop.
    """
    entropy = (seed % 2**64, _hash_case_content(case, protocol))
    return [
        NamedVariant(family.name, name, variant)
        for family in protocol.perturbations
        for name, variant in _build_family_variants(family, protocol, entropy).items()
    ]


def list_variant_names(protocol: Protocol) -> dict[str, list[str]]:
    """Return the names of each family's variants. Raise `InputError` if they allow no stability analysis."""
    if not protocol.perturbations:
        raise InputError(
            f"The protocol '{protocol.name}' has no perturbations",
            code="no_perturbations",
            remedy=(
                "add a [[perturbations]] table to it, or compare readers with ",
                Parameter("second_reader"),
            ),
            parameter="protocol",
            value=protocol.name,
        )
    for name, count in Counter(family.name for family in protocol.perturbations).items():
        if count > 1:
            raise InputError(
                f"{count} perturbations are named '{name}'",
                code="duplicate_family",
                remedy="give each a different 'family' setting",
                parameter="protocol",
                value=name,
            )
    names: dict[str, list[str]] = {}
    for family in protocol.perturbations:
        names[family.name] = list(_build_family_variants(family, protocol, ()))
        if len(names[family.name]) < 2:
            raise InputError(
                f"The perturbation '{family.name}' changes nothing",
                code="ineffective_perturbation",
                remedy="give it values that differ from the protocol's",
                parameter="protocol",
                value=family.name,
            )
        if sum(map(len, names.values())) > MAX_VARIANTS:
            raise InputError(
                f"The protocol has more than the limit of {MAX_VARIANTS:,} variants",
                code="limit_exceeded",
                remedy="remove perturbations or reduce their values",
                parameter="protocol",
                value=protocol.name,
            )
    return names


def _hash_case_content(case: Case, protocol: Protocol) -> int:
    """Hash the case's first non-empty region: its mask and, if the protocol reads the CT, its rounded HU."""
    digest = hashlib.sha256()
    for phase, region in product(protocol.phase_keys, protocol.regions):
        if phase not in case.phases:
            continue
        case_phase = case.phases[phase].to_lps_order()
        mask = build_region_mask(region, case_phase.masks, case_phase.grid)
        if mask is not None and mask.array.size:
            digest.update(np.packbits(mask.array).tobytes())
            if case_phase.image is not None and protocol.requires_image:
                values = np.nan_to_num(case_phase.image.take(mask.box)[mask.array].astype(float))
                digest.update(np.rint(values.clip(-1e9, 1e9)).astype("<i4").tobytes())
            break
    return int.from_bytes(digest.digest()[:16])


def _build_family_variants(
    family: Perturbation, protocol: Protocol, entropy: tuple[int, ...]
) -> dict[str, Variant]:
    variants = dict(family.build_variants(protocol, (*entropy, *family.name.encode())))
    unperturbed = Variant()
    if not family.changes_settings and family.spacing_mm not in (None, protocol.preprocessing.spacing_mm):
        unperturbed = Variant(spacing_mm=family.spacing_mm)
        variants = {
            name: replace(variant, spacing_mm=family.spacing_mm) for name, variant in variants.items()
        }
    perturbed = {name: variant for name, variant in variants.items() if variant != unperturbed}
    return {UNPERTURBED: unperturbed} | perturbed
