"""Masks segmented again by an active contour."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal, override

from ...errors import make_unknown_name_error
from ...features.variant import Variant
from ...protocol.perturbations import MAX_CONTOUR_MOVE_MM, Perturbation
from ...protocol.schema import Between
from ...protocol.settings import Protocol
from ...roles import ROLES
from ..mask_variants import make_mask_variant

#: For each variant, the side of the edge at which the contour stops. The middle alone would leave an accurate
#: mask almost unchanged, and every feature would then appear stable.
_EDGE_SIDES = {"active contour": 0, "active contour, inner edge": -1, "active contour, outer edge": 1}


@dataclass(frozen=True)
class ActiveContour(Perturbation):
    """The contours of these roles moved to the middle, the inner side and the outer side of their edges."""

    title = "Active contour"

    type: Literal["active-contour"] = "active-contour"
    roles: tuple[str, ...] = ("lesion", "pancreas")
    max_move_mm: Annotated[float, Between(0.1, MAX_CONTOUR_MOVE_MM)] = 3.0

    perturbs_masks = True

    def __post_init__(self) -> None:
        for role in self.roles:
            if role not in ROLES:
                raise make_unknown_name_error("role", role, ROLES, "protocol")

    @override
    def build_variants(self, protocol: Protocol, seed: tuple[int, ...]) -> Iterator[tuple[str, Variant]]:
        from ...segmentation.active_contour import ContourEvolver

        evolver = ContourEvolver(self.roles, self.max_move_mm)
        for name, edge_side in _EDGE_SIDES.items():
            yield name, make_mask_variant(partial(evolver.evolve_masks, edge_side=edge_side))
