"""The base class of filter settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Filter:
    """The settings of one image filter. Defining a subclass registers it under the default of its `type`.

    The implementation is the module `features/filters/<type>.py`; see `features.filters` for its interface.
    """

    type: str

    #: The filter's name in the panel and in reports. By default, its `type`.
    title: ClassVar[str] = ""
    #: Every name from `get_image_names` starts with one of these. By default, with `type`.
    image_prefixes: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        default_type = vars(cls)["type"]
        cls.title = cls.title or default_type
        cls.image_prefixes = cls.image_prefixes or (default_type,)

    def get_image_names(self) -> tuple[str, ...]:
        """List the names of the filtered images, as they appear in columns. They contain no underscore."""
        return (self.type,)

    def get_margin_voxels(self, spacing_mm: Sequence[float]) -> tuple[int, ...]:  # noqa: ARG002
        """Return the kernel radius along each array axis, on a grid of `spacing_mm`."""
        return (0, 0, 0)

    @property
    def requires_full_image(self) -> bool:
        """Whether a response can depend on voxels beyond `get_margin_voxels`."""
        return getattr(self, "edge", None) == "wrap"

    @property
    def is_local(self) -> bool:
        """Whether not even a response's rounding depends on voxels beyond `get_margin_voxels` from it.

        The engine then resamples only the voxels that are that near the region.
        """
        return False

    @property
    def transforms_full_image(self) -> bool:
        """Whether every response depends on the whole image, so that all of it must be resampled."""
        return False
