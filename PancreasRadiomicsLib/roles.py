"""The names of contrast phases, segment roles and regions."""

import re
from typing import NamedTuple

from .errors import make_unknown_name_error

PHASES = ("noncontrast", "arterial", "venous")

#: `roi` is a segment of unknown anatomy, such as the label that a PyRadiomics parameter file selects.
ROLES = ("pancreas", "lesion", "duct", "bile_duct", "nodule", "roi")
#: The name and RGB colour of each role's segment.
ROLE_SEGMENTS = {
    "pancreas": ("Pancreas", (0.98, 0.71, 0.44)),
    "lesion": ("Lesion", (0.35, 0.62, 0.9)),
    "duct": ("Pancreatic duct", (0.95, 0.9, 0.3)),
    "bile_duct": ("Bile duct", (0.2, 0.68, 0.33)),
    "nodule": ("Nodule", (0.88, 0.25, 0.3)),
}
#: The key, in a case's masks, of the lesions that the roles `lesion` and `nodule` currently exclude.
OTHER_LESIONS = "other_lesions"


class Region(NamedTuple):
    """The definition of a region: a union of roles minus other roles, optionally reduced to a shell.

    Attributes
    ----------
    defining
        The role without which the region does not exist.
    rim_mm
        If positive, the region is the shell up to this distance outside the union. If negative, it is the
        shell down to this depth inside it.
    gap_mm
        The distance from the surface at which an outer shell starts.
    core_mm
        If positive, the region is the part of the union that is deeper than this.
    within
        The name of a region to which an outer shell is limited, or "".
    """

    defining: str
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    rim_mm: float = 0.0
    gap_mm: float = 0.0
    core_mm: float = 0.0
    within: str = ""

    @property
    def is_derived(self) -> bool:
        """Whether the region is a rim, shell or core, rather than a structure as it was segmented."""
        return bool(self.rim_mm or self.core_mm)

    @property
    def roles(self) -> tuple[str, ...]:
        """Every role whose mask can change the region."""
        limit_roles = REGIONS[self.within].roles if self.within else ()
        return tuple(dict.fromkeys((self.defining, *self.added, *self.removed, *limit_roles)))


REGIONS = {
    "gland": Region("pancreas", added=("duct", "lesion", "nodule", OTHER_LESIONS)),
    "parenchyma": Region("pancreas", added=("duct",), removed=("lesion", "nodule", OTHER_LESIONS)),
    "lesion": Region("lesion", added=("nodule",)),
    "duct": Region("duct"),
    "bile_duct": Region("bile_duct"),
    "nodule": Region("nodule"),
    "roi": Region("roi"),
}
_DISTANCE = r"\d{1,2}(?:\.\d+)?"
_DERIVED_REGION = re.compile(
    rf"(?P<base>\w+)-(?:(?P<kind>rim|inner|core)-|shell-(?P<gap>{_DISTANCE})to)(?P<distance>{_DISTANCE})mm"
    r"(?P<in_gland>-in-gland)?"
)
_DERIVED_EXAMPLES = (
    "lesion-rim-5mm",
    "lesion-rim-5mm-in-gland",
    "lesion-shell-2to5mm",
    "lesion-inner-2mm",
    "lesion-core-2mm",
)


def parse_region(name: str) -> Region:
    """Return the definition of one of `REGIONS`, or of a derived region such as `lesion-rim-5mm`."""
    if name in REGIONS:
        return REGIONS[name]
    if name == OTHER_LESIONS:
        return Region(OTHER_LESIONS)
    match = _DERIVED_REGION.fullmatch(name)
    region = _parse_derived_region(match) if match and match["base"] in REGIONS else None
    if region is None:
        raise make_unknown_name_error("region", name, [*REGIONS, *_DERIVED_EXAMPLES])
    return region


def _parse_derived_region(match: re.Match[str]) -> Region | None:
    """Return None for a name that describes a region that is always empty."""
    base = REGIONS[match["base"]]
    distance_mm = float(match["distance"])
    gap_mm = float(match["gap"] or 0)
    is_outside = match["kind"] not in ("inner", "core")
    if distance_mm <= gap_mm or (match["in_gland"] and (not is_outside or base.defining == "pancreas")):
        return None
    if is_outside:
        return base._replace(rim_mm=distance_mm, gap_mm=gap_mm, within="parenchyma" * bool(match["in_gland"]))
    if match["kind"] == "inner":
        return base._replace(rim_mm=-distance_mm)
    return base._replace(core_mm=distance_mm)
