"""The base class of perturbations. Each type is a subclass in a module of `perturbation/families`."""

import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from ..errors import make_unknown_name_error
from .schema import Between, get_tagged_subclasses

if TYPE_CHECKING:
    from ..features.variant import Variant
    from .settings import Protocol

#: No contour moves farther than this, whatever the pixel size: it is the margin that crops reserve.
MAX_CONTOUR_MOVE_MM = 15.0

AgreementMeasure = Literal["ICC(2,1)", "ICC(1,1)", "ICC(3,1)", "CCC"]
_SpacingValue = Annotated[float, Between(0.001, 100, or_zero=True)]
Spacing = tuple[_SpacingValue, _SpacingValue, _SpacingValue]
Threshold = Annotated[float, Between(0, 1)]
RepeatCount = Annotated[int, Between(1, 100)]


@dataclass(frozen=True)
class Perturbation:
    """A family of variants. With its unperturbed variant, it is one group of repeated measurements.

    A subclass sets the default of `type`, adds its settings as fields, and implements `build_variants`.
    """

    type: str
    #: The name in tables. The default is `type`.
    family: str = ""
    #: (x, y, z). It replaces the protocol's spacing for the whole family; 0 leaves an axis unchanged.
    spacing_mm: Spacing | None = None
    measure: AgreementMeasure = "ICC(2,1)"
    #: A feature is stable if its ICC is above this, or its CCC is at least this.
    threshold: Threshold = 0.75

    #: The type's name in the panel. By default, its `type`.
    title: ClassVar[str] = ""
    #: Whether the variants replace the masks.
    perturbs_masks: ClassVar[bool] = False
    #: Whether the variants are other readers' masks, which a case may lack.
    compares_readers: ClassVar[bool] = False
    #: Whether the variants change the protocol's settings. Such a family is compared with the protocol
    #: itself, and sets the spacing of each variant.
    changes_settings: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return self.family or self.type

    @property
    def display_title(self) -> str:
        """The title, and the `family` if one is set, so that the families of a protocol differ."""
        title = self.title or self.type
        if self.name == self.type:
            return title
        sizes = set(self.spacing_mm or ())
        if len(sizes) == 1 and self.family == f"{self.type}-{min(sizes):g}mm":
            return f"{title} (at {min(sizes):g} mm)"
        return f"{title} ({self.family})"

    @property
    def largest_rotation_degrees(self) -> float:
        """The largest rotation of any variant, for which the crop must reserve a margin."""
        return 0.0

    def build_variants(self, protocol: "Protocol", seed: tuple[int, ...]) -> Iterator[tuple[str, "Variant"]]:
        """Yield the name and definition of each perturbed variant.

        Parameters
        ----------
        seed
            Entropy for `numpy.random`, specific to the case and the family.
        """
        raise NotImplementedError

    @staticmethod
    @cache
    def import_subclasses() -> None:
        """Import every module of `perturbation/families`, so that the schema finds their subclasses."""
        package = import_module("..perturbation.families", __package__)
        for module in pkgutil.iter_modules(package.__path__):
            import_module(f"{package.__name__}.{module.name}")


def list_perturbation_types() -> dict[str, type[Perturbation]]:
    """Return the class of each `type` that a protocol may name."""
    return get_tagged_subclasses(Perturbation)


def load_perturbation_type(name: str) -> type[Perturbation]:
    """Return the class whose `type` is `name`."""
    perturbation_types = list_perturbation_types()
    if name not in perturbation_types:
        raise make_unknown_name_error("perturbation type", name, perturbation_types)
    return perturbation_types[name]
