"""One case's features under every variant.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import base64
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from ..images.geometry import Array
from ..notes import Note
from ..protocol.settings import Protocol
from ..results import Features


class FeatureRange(NamedTuple):
    """The variation of one feature of one case within a family, among the variants in which it is defined.

    Attributes
    ----------
    value
        The family's unperturbed value.
    relative_range
        (high - low) / abs(value). It is NaN if the value is 0 and the range is not.
    missing
        The number of variants in which the feature is undefined.
    """

    value: float
    low: float
    high: float
    sd: float
    relative_range: float
    missing: int


@dataclass(frozen=True)
class MaskAgreement:
    """The similarity of two masks of one region: a variant's and the original, or those of two readers.

    Attributes
    ----------
    variant, reference
        The names of the two masks. `reference` is "unperturbed", or the reader with the lower number.
    mean_surface_distance_mm, hausdorff_95_mm
        The mean and the 95th percentile of the distances from each surface to the other. They are computed
        for readers only, and are NaN otherwise or if either mask is empty.
    sizes
        For readers: the reference's and the variant's value of each size, such as "volume_ml".
    """

    family: str
    variant: str
    reference: str
    phase: str
    region: str
    dice: float
    mean_surface_distance_mm: float = math.nan
    hausdorff_95_mm: float = math.nan
    sizes: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Convert the agreement to strict JSON data."""
        distances = (self.mean_surface_distance_mm, self.hausdorff_95_mm)
        return {
            "masks": [self.family, self.variant, self.reference, self.phase, self.region],
            "dice": self.dice,
            "distances_mm": [] if math.isnan(distances[0]) else list(distances),
            "sizes": {name: list(pair) for name, pair in self.sizes.items()},
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Invert `to_dict`."""
        family, variant, reference, phase, region = data["masks"]
        mean_mm, hausdorff_mm = data["distances_mm"] or (math.nan, math.nan)
        sizes = {name: (first, second) for name, (first, second) in data["sizes"].items()}
        return cls(family, variant, reference, phase, region, data["dice"], mean_mm, hausdorff_mm, sizes)


@dataclass(frozen=True, eq=False, repr=False)
class CaseStability:
    """The stability analysis of one case. An ICC needs many cases, so `spread` gives each feature's range.

    Attributes
    ----------
    features
        The unperturbed extraction, with its quality notes.
    variants
        (family, variant) for each row of `values`. Each family starts with its unperturbed variant.
    values
        Shape (variants, features), in the order of `features`, with NaN where a feature is undefined.
    notes
        Warnings about the perturbations, such as a region that became empty.
    distinct
        The indices of the perturbed rows. A variant that belongs to several families is listed once.
    mask_agreements
        How much each perturbed mask differs from the original, and each reader's from the other readers'.
    """

    features: Features
    variants: tuple[tuple[str, str], ...]
    values: Array
    notes: tuple[Note, ...] = ()
    distinct: tuple[int, ...] = ()
    seed: int = 0
    mask_agreements: tuple[MaskAgreement, ...] = ()

    def __repr__(self) -> str:
        return (
            f"<CaseStability: {len(self.features)} features under {len(self.distinct) + 1} variants, "
            f"families {', '.join(self.families)}>"
        )

    @property
    def families(self) -> tuple[str, ...]:
        """The names of the families, in the protocol's order."""
        return tuple(dict.fromkeys(family for family, _ in self.variants))

    def get_family_values(self, family: str) -> Array:
        """Return the rows of `values` that belong to `family`."""
        return self.values[[name == family for name, _ in self.variants]]

    def spread(self) -> dict[str, dict[str, FeatureRange]]:
        """Return the range of each feature in each family, as `result[family][feature]`."""
        return {
            family: dict(
                zip(self.features, compute_feature_ranges(self.get_family_values(family)), strict=True)
            )
            for family in self.families
        }

    def list_perturbed_features(self) -> list[Features]:
        """Return the features of each distinct perturbed variant."""
        rows = (dict(zip(self.features, self.values[row].tolist(), strict=True)) for row in self.distinct)
        return [Features(feature_values, self.features.protocol) for feature_values in rows]

    def to_dict(self) -> dict[str, Any]:
        """Convert everything but the protocol to strict JSON data."""
        return {
            "features": self.features.to_dict(),
            "variants": self.variants,
            "values": base64.b64encode(self.values.astype("<f8").tobytes()).decode("ascii"),
            "notes": [note.to_dict() for note in self.notes],
            "distinct": self.distinct,
            "seed": self.seed,
            "mask_agreements": [agreement.to_dict() for agreement in self.mask_agreements],
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], protocol: Protocol) -> Self:
        """Invert `to_dict`. Version 1 scenes have no mask agreements."""
        variants = tuple((family, name) for family, name in data["variants"])
        return cls(
            Features.from_dict(data["features"], protocol),
            variants,
            np.frombuffer(base64.b64decode(data["values"]), "<f8").reshape(len(variants), -1),
            tuple(map(Note.from_dict, data["notes"])),
            tuple(data["distinct"]),
            data["seed"],
            tuple(map(MaskAgreement.from_dict, data.get("mask_agreements", ()))),
        )


def compute_feature_ranges(values: Array) -> list[FeatureRange]:
    """Return each feature's range from one family's `values`, of shape (variants, features)."""
    missing_counts = np.isnan(values).sum(axis=0)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # All-NaN columns yield NaN.
        low = np.nanmin(values, axis=0)
        high = np.nanmax(values, axis=0)
        sd = np.where(high == low, 0.0, np.nanstd(values, axis=0, ddof=1))
        relative_range = np.where(high == low, 0.0, (high - low) / np.abs(values[0]))
    has_too_few_values = len(values) - missing_counts < 2
    sd[has_too_few_values] = math.nan
    relative_range[has_too_few_values | np.isinf(relative_range)] = math.nan
    columns = (column.tolist() for column in (values[0], low, high, sd, relative_range, missing_counts))
    return [FeatureRange(*row) for row in zip(*columns, strict=True)]
