"""The nodes of one case, their validation, and a key that changes when their content does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

import vtk

from PancreasRadiomicsLib.errors import InputError, Parameter
from PancreasRadiomicsLib.images.phases import normalize_phase_keys
from PancreasRadiomicsLib.images.segments.selection import Roles
from PancreasRadiomicsLib.io.cases.options import CaseOptions

from ..slicer_types import MrmlNode, SegmentationNode, VolumeNode
from .segments import get_segments

#: A node, a mapping of phase to node, or None.
type PhaseNodes = MrmlNode
#: One reader's `PhaseNodes`, or a list with those of each reader.
type ReaderNodes = MrmlNode
type RoleAssignments = Roles


@dataclass(frozen=True)
class CaseNodes:
    """One examination in a scene.

    Attributes
    ----------
    image
        A scalar volume node, a mapping of phase to volume node, or None for a protocol that requires no CT.
    segmentation
        A segmentation node, or a mapping of phase to one, in which the key "" serves the phases not named.
    roles
        For a role, the ID, name or label value of its segment, or a list of them; None states that the
        structure is not visible. Other roles are recognised from the segments' names and terminology.
    second_reader
        Another reader's segmentation, in the form of `segmentation`, or a list of them.
    role_segmentations
        For a role whose segments are in a separate segmentation node, that node.
    options
        Statements about the inputs, such as `mask_alignment`.
    lesion_ids
        The lesions that the case describes. By default, the protocol decides.
    """

    image: PhaseNodes
    segmentation: PhaseNodes
    roles: RoleAssignments | None = None
    second_reader: ReaderNodes = None
    role_segmentations: Mapping[str, SegmentationNode] = field(default_factory=dict)
    options: CaseOptions = field(default_factory=CaseOptions)
    lesion_ids: tuple[str, ...] = ()

    @property
    def volumes(self) -> dict[str, VolumeNode]:
        """The volume nodes by phase."""
        return _get_nodes_by_phase(self.image)

    @property
    def segmentations(self) -> dict[str, SegmentationNode]:
        """The first reader's segmentation nodes by phase, without `role_segmentations`."""
        return _get_nodes_by_phase(self.segmentation)

    @property
    def other_readers(self) -> list[dict[str, SegmentationNode]]:
        """The segmentation nodes of each further reader, by phase."""
        readers = self.second_reader if isinstance(self.second_reader, list | tuple) else [self.second_reader]
        return [nodes for reader in readers if (nodes := _get_nodes_by_phase(reader))]

    @property
    def segmentation_nodes(self) -> list[SegmentationNode]:
        """Every distinct segmentation node of the case."""
        return [node for node in self.nodes if node.IsA("vtkMRMLSegmentationNode")]

    @property
    def nodes(self) -> list[MrmlNode]:
        """Every distinct node of the case."""
        arguments = (self.image, self.segmentation, self.role_segmentations, self.second_reader)
        return list(dict.fromkeys(_flatten_nodes(arguments)))


@dataclass(frozen=True)
class VisitNodes:
    """One visit of a patient's follow-up.

    Attributes
    ----------
    case_id
        The name of the visit in results and in corrections of the lesion matching.
    scan_date
        The date of the examination. None stands for the date in the CT's DICOM files.
    duct_calibre_mm
        A calibre that the user measured, which takes precedence over the duct's segment.
    """

    case_id: str
    scan_date: date | None
    case: CaseNodes
    duct_calibre_mm: float | None = None


def check_case_nodes(case: CaseNodes) -> None:
    """Raise `InputError` if a node of `case` has the wrong type, or a volume has no scalar voxels."""
    for node in case.volumes.values():
        check_volume_node(node)
    for nodes in (case.segmentations, case.role_segmentations, *case.other_readers):
        for node in nodes.values():
            check_segmentation_node(node)


def check_volume_node(node: object) -> None:
    """Raise `InputError` unless `node` is a scalar volume node with voxels."""
    if not _is_vtk_instance(node, "vtkMRMLScalarVolumeNode") or _is_vtk_instance(
        node, "vtkMRMLLabelMapVolumeNode"
    ):
        raise InputError(
            f"The image is a {type(node).__name__}, not a scalar volume node",
            code="wrong_node_type",
            remedy=("select the CT with ", Parameter("image")),
            parameter="image",
        )
    volume_node: VolumeNode = node
    image = volume_node.GetImageData()
    scalars = image and image.GetPointData().GetScalars()
    if scalars is None or scalars.GetNumberOfComponents() > 1:
        raise InputError(
            "The volume has no voxels" if scalars is None else "The volume has several components per voxel",
            code="invalid_volume",
            remedy=("load the CT, and select it with ", Parameter("image")),
            parameter="image",
        )


def check_segmentation_node(node: object) -> None:
    """Raise `InputError` unless `node` is a segmentation node."""
    if not _is_vtk_instance(node, "vtkMRMLSegmentationNode"):
        raise InputError(
            f"The segmentation is a {type(node).__name__}, not a segmentation node",
            code="wrong_node_type",
            remedy="load the mask as a Segmentation, or convert it by a right click in the Data module",
            parameter="segmentation",
        )


def compute_content_key(case: CaseNodes) -> tuple[object, ...]:
    """Return a value that changes with a case's voxels, geometry and roles, but not with its display.

    It contains modification times, so it is valid only in the current Slicer session.
    """
    arrangement = [
        [(key, node.GetID()) for key, node in nodes.items() if _is_vtk_instance(node, "vtkMRMLNode")]
        for nodes in (case.volumes, case.segmentations, case.role_segmentations, *case.other_readers)
    ]
    return repr((case.roles, case.options, case.lesion_ids, arrangement)), *map(_compute_node_key, case.nodes)


def _compute_node_key(node: MrmlNode) -> tuple[object, ...]:
    key: list[object] = [node.GetID()]
    parent = node.GetParentTransformNode()
    while parent is not None:
        if transform := parent.GetTransformToParent():
            transform.Update()  # An inverse is computed on first use, which would change its MTime later.
        key.append((parent.GetID(), transform and transform.GetMTime()))
        parent = parent.GetParentTransformNode()
    if node.IsA("vtkMRMLSegmentationNode"):
        segmentation = node.GetSegmentation()
        representation_name = segmentation.GetSourceRepresentationName()
        for segment_id, segment in get_segments(node).items():
            representation = segmentation.GetSegment(segment_id).GetRepresentation(representation_name)
            key.append((segment, representation and representation.GetMTime()))
    else:
        matrix = vtk.vtkMatrix4x4()
        node.GetIJKToRASMatrix(matrix)
        key.append(node.GetImageData() and node.GetImageData().GetMTime())
        key += [matrix.GetElement(row, column) for row in range(3) for column in range(4)]
    return tuple(key)


def _get_nodes_by_phase(nodes: PhaseNodes) -> dict[str, MrmlNode]:
    return normalize_phase_keys(nodes if isinstance(nodes, Mapping) else {"": nodes})


def _flatten_nodes(value: object) -> list[MrmlNode]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [node for item in value for node in _flatten_nodes(item)]
    return [value] if _is_vtk_instance(value, "vtkMRMLNode") else []


def _is_vtk_instance(value: MrmlNode, class_name: str) -> bool:
    return isinstance(value, vtk.vtkObject) and bool(value.IsA(class_name))
