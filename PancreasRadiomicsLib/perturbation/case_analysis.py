"""One case's extraction, repeated under every perturbation of its protocol."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ..features.extraction import extract_variants
from ..features.variant import Variant
from ..images.case import Case
from ..images.regions import build_region_mask
from ..notes import Note
from ..protocol.settings import Protocol
from ..results import Features, ProgressCallback
from .families.readers import get_reader_masks, get_reader_name
from .mask_agreement import compare_readers, compute_dice
from .mask_variants import CachedMaskPerturbation
from .result import CaseStability, MaskAgreement
from .variants import UNPERTURBED, NamedVariant, add_case_readers, build_variants, list_variant_names

#: If every variant of a family overlaps the original mask by more than this, the family tests nothing.
MAX_INFORMATIVE_DICE = 0.99


def compute_case_stability(
    case: Case,
    protocol: Protocol,
    seed: int = 0,
    progress: ProgressCallback | None = None,
    *,
    variants: Sequence[NamedVariant] | None = None,
) -> CaseStability:
    """Extract the features of `case` under every variant, and with the masks of each of its other readers.

    Parameters
    ----------
    variants
        The result of `build_variants` for `add_case_readers(case, protocol)`, if the caller needs the cached
        masks afterwards.
    """
    protocol = add_case_readers(case, protocol)
    list_variant_names(protocol)
    variants = build_variants(case, protocol, seed) if variants is None else variants
    reader_families = [family.name for family in protocol.perturbations if family.compares_readers]
    available_names = {UNPERTURBED, *_list_reader_names(case)}
    available_rows = [
        row
        for row, named in enumerate(variants)
        if named.family not in reader_families or named.name in available_names
    ]
    distinct = list(dict.fromkeys([Variant(), *(variants[row].variant for row in available_rows)]))
    extractions = dict(zip(distinct, extract_variants(case, protocol, distinct, progress), strict=True))
    unperturbed = extractions[Variant()]

    values = np.full((len(variants), len(unperturbed)), math.nan)
    first_rows: dict[Variant, int] = {}
    notes = []
    agreements: list[MaskAgreement] = []
    for row in available_rows:
        named = variants[row]
        features = extractions[named.variant]
        values[row] = [features.feature_values.get(name, math.nan) for name in unperturbed]
        first_rows.setdefault(named.variant, row)
        variant_agreements, emptied_notes = _compare_masks(case, protocol, named)
        notes += emptied_notes or _report_undefined_features(unperturbed, features, named)
        if named.family not in reader_families:
            agreements += variant_agreements
    notes += _report_unchanged_masks(agreements)
    for family in reader_families:
        agreements += compare_readers(case, protocol, family)
        if available_names == {UNPERTURBED}:
            message = f"There is no second reader's segmentation, so the family '{family}' has no values."
            notes.append(Note("no-second-reader", message))
    labels = tuple((named.family, named.name) for named in variants)
    perturbed_rows = tuple(row for variant, row in first_rows.items() if variant != Variant())
    return CaseStability(unperturbed, labels, values, tuple(notes), perturbed_rows, seed, tuple(agreements))


def _list_reader_names(case: Case) -> Iterator[str]:
    for case_phase in case.phases.values():
        for reader_number in range(2, len(case_phase.other_readers) + 2):
            if get_reader_masks(case_phase, reader_number):
                yield get_reader_name(reader_number)


def _compare_masks(
    case: Case, protocol: Protocol, named: NamedVariant
) -> tuple[list[MaskAgreement], list[Note]]:
    """Return each region's overlap with the original, and a note for each region that the variant empties."""
    agreements: list[MaskAgreement] = []
    notes: list[Note] = []
    perturb_masks = named.variant.perturb_masks
    if not isinstance(perturb_masks, CachedMaskPerturbation):
        return agreements, notes
    for phase, case_phase in case.phases.items():
        original_phase, perturbed_phase = perturb_masks.get_original_and_perturbed(phase, case_phase)
        for region in protocol.group_sets_by_region(phase):
            original = build_region_mask(region, original_phase.masks, original_phase.grid)
            if original is None or not original.array.size:
                continue
            perturbed = build_region_mask(region, perturbed_phase.masks, perturbed_phase.grid)
            dice = 0.0 if perturbed is None else compute_dice(original, perturbed)
            agreements.append(MaskAgreement(named.family, named.name, UNPERTURBED, phase, region, dice))
            if perturbed is None or not perturbed.array.size:
                region_title = f"{phase} {region}".strip()
                message = f"The variant '{named.name}' ({named.family}) leaves the {region_title} empty."
                notes.append(Note("emptied", message))
    return agreements, notes


def _report_undefined_features(unperturbed: Features, perturbed: Features, named: NamedVariant) -> list[Note]:
    """Return a note for each reason for which features are undefined only under the perturbation."""
    counts = Counter(reason for name, reason in perturbed.reasons.items() if name not in unperturbed.reasons)
    prefix = f"The variant '{named.name}' ({named.family}) leaves"
    return [
        Note("undefined", f"{prefix} {count} of the features undefined: {reason}.")
        for reason, count in counts.items()
    ]


def _report_unchanged_masks(agreements: Sequence[MaskAgreement]) -> Iterator[Note]:
    """Yield a note for each region that no variant of a family changes noticeably."""
    dice_values = defaultdict(list)
    for agreement in agreements:
        dice_values[agreement.family, f"{agreement.phase} {agreement.region}".strip()].append(agreement.dice)
    for (family, region_title), values in dice_values.items():
        if min(values) > MAX_INFORMATIVE_DICE:
            yield Note(
                "unchanged_mask",
                f"The family '{family}' hardly changes the {region_title} (Dice {min(values):.3f}), so it "
                "does not test the stability of that region's features.",
            )
