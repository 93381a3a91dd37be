"""The data that passes between Slicer's scene and the worker.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from datetime import date
from typing import ClassVar, Self

from ..images.case import Case
from ..images.case_inputs import CaseInputs, RoleMasks
from ..images.geometry import Box, Grid, Patch, Volume
from ..io.cases.options import CaseOptions
from ..io.sources import ImageSource
from ..notes import Note
from ..protocol.settings import FeatureSet, Protocol
from ..roles import ROLES


def build_all_roles_protocol() -> Protocol:
    """Return a protocol that reads the mask of every role, all lesions included, and no CT."""
    regions = tuple("gland" if role == "pancreas" else role for role in ROLES)
    return Protocol((FeatureSet(regions, {"shape": ()}),), name="masks", lesions="union")


@dataclass(frozen=True, eq=False)
class CasePayload:
    """The voxels of a case, as copied from the scene. The worker builds it before it calls an operation."""

    inputs: CaseInputs
    lesion_ids: tuple[str, ...] = ()

    def build(self) -> Case:
        from ..images.assembly import assemble_case
        from ..images.lesions import select_lesions

        case = assemble_case(self.inputs)
        return select_lesions(case, self.lesion_ids) if self.lesion_ids and case.lesions else case


@dataclass(frozen=True, eq=False)
class ExtractionPayload:
    """A case to extract with its own protocol, or to pass to `compute_key_measurements`."""

    case: CasePayload
    is_key_measurements: bool = False


@dataclass(frozen=True, eq=False)
class VisitPayload:
    """One visit of a follow-up. Without a `scan_date`, that of the CT's DICOM files applies."""

    case_id: str
    scan_date: date | None
    #: None if no structure is visible at this visit.
    case: CasePayload | None
    duct_calibre_mm: float | None = None


@dataclass(frozen=True, eq=False)
class EditedMasks:
    """The segments of one segmentation in the scene, to be saved.

    Attributes
    ----------
    roles
        The mask of each role. One of size 0 is saved as the statement that its role is not visible.
    lesions
        The mask of each lesion segment, if there are several.
    without_role
        The name and the mask of each other segment.
    """

    roles: RoleMasks
    lesions: tuple[Volume, ...] = ()
    without_role: tuple[tuple[str, Volume], ...] = ()


@dataclass(frozen=True, eq=False)
class ImageMetadata:
    """The fields of an `ImageSource` that a volume node does not keep from its files."""

    acquisition: Mapping[str, str | float] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    frame_uid: str = ""
    study_uid: str = ""
    series_key: str = ""
    scan_date: date | None = None
    phase: str = ""
    has_default_geometry: bool = False
    padding_hu: float | None = None

    @classmethod
    def from_source(cls, source: ImageSource) -> Self:
        return cls(**{item.name: getattr(source, item.name) for item in fields(cls)})

    def create_source(self, grid: Grid, read: Callable[[Box], Patch], description: str) -> ImageSource:
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        return ImageSource(grid, read, description=description, **values)


@dataclass(frozen=True, eq=False)
class SegmentPayload:
    """A segment to add to the scene. `role` is "" if it has none."""

    segment_id: str
    name: str
    role: str
    mask: Volume
    colour: tuple[float, float, float] | None = None


@dataclass(frozen=True, eq=False)
class LoadedCasePayload:
    """A case to add to the scene.

    Attributes
    ----------
    volumes
        The full CT images, by phase.
    segments
        The segments of each segmentation, by phase, and finally those under `SECOND_READER`.
    reference_phases
        For each key of `segments`, the key of its CT in `volumes`.
    not_visible
        The roles that are declared not visible.
    stored_grids
        For a key of `segments` whose file contradicts the CT's geometry, the grid of that file. Keeping it
        makes the scene's checks reject the case, as those of a cohort run do.
    metadata
        For each key of `volumes`, the metadata of its files.
    options
        The statements of the case list that still apply in the scene.
    """

    SECOND_READER: ClassVar[str] = "second reader"

    volumes: Mapping[str, Volume]
    segments: Mapping[str, list[SegmentPayload]]
    reference_phases: Mapping[str, str]
    not_visible: tuple[str, ...] = ()
    stored_grids: Mapping[str, Grid] = field(default_factory=dict)
    metadata: Mapping[str, ImageMetadata] = field(default_factory=dict)
    options: CaseOptions = field(default_factory=CaseOptions)
