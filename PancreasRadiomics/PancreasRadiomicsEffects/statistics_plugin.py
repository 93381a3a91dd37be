"""Adds the key measurements to Segment Statistics, for the segments that have a role.

Imported when Slicer starts, so the logic is imported only when statistics are computed.
"""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import slicer
from SegmentStatisticsPlugins import SegmentStatisticsPluginBase

from PancreasRadiomicsBackend.slicer_types import SegmentationNode, VolumeNode
from PancreasRadiomicsLib.reports.key_measurements import RIFS, SIZES, build_measurement_protocol

if TYPE_CHECKING:
    from PancreasRadiomicsLib.protocol.settings import Protocol

type _RoleSegments = Mapping[str, list[str] | None]


class _Statistic(NamedTuple):
    title: str
    unit: str
    description: str


_RIF_SUFFIX = (
    ": bright pixels of a lesion with its nodule, or dark pixels of the pancreas without its lesion."
)
#: By feature name.
_STATISTICS = {
    "LargestDiameter": _Statistic(
        "Largest diameter", "mm", "Greatest distance within one connected component."
    ),
    "AxialDiameter": _Statistic("Axial diameter", "mm", "Longest diameter of a lesion in an axial plane."),
    "CoronalDiameter": _Statistic(
        "Coronal diameter", "mm", "Longest diameter of a lesion in a coronal plane."
    ),
    "Height": _Statistic("Nodule height", "mm", "Height of a nodule above the wall of its cyst."),
    "MaximumCalibre": _Statistic(
        "Duct calibre", "mm", "Greatest calibre along the main duct or the bile duct."
    ),
    "EBF": _Statistic("RiF EBF", "", f"Marked fraction of the boundary{_RIF_SUFFIX}"),
    "EIF": _Statistic("RiF EIF", "", f"Marked fraction of the interior{_RIF_SUFFIX}"),
    "FLCCF": _Statistic("RiF FLCCF", "", f"Fraction of the interior in the largest component{_RIF_SUFFIX}"),
    "AWE": _Statistic("RiF AWE", "", f"Area-weighted eccentricity of the marked components{_RIF_SUFFIX}"),
}
_MEASUREMENTS = (*SIZES, *(measurement for row in RIFS.values() for measurement in row))
_logger = logging.getLogger("PancreasRadiomics")


class PancreasRadiomicsSegmentStatisticsPlugin(SegmentStatisticsPluginBase):
    """Segments without a role get no values, so tables of other organs gain no columns and no delay."""

    def __init__(self) -> None:
        super().__init__()
        self.name = "Pancreas Radiomics"
        self.title = self.name
        self.keys = list(_STATISTICS)
        self.defaultKeys = list(_STATISTICS)
        self._cached_key: object = None
        self._cached_values: Mapping[str, float] = {}

    def getMeasurementInfo(self, key: str) -> dict[str, str] | None:
        if key not in _STATISTICS:
            return None
        statistic = _STATISTICS[key]
        return self.createMeasurementInfo(
            statistic.title, statistic.title, statistic.description, statistic.unit
        )

    def computeStatistics(self, segmentID: str) -> dict[str, float]:
        parameters = self.getParameterNode()
        segmentation = slicer.mrmlScene.GetNodeByID(parameters.GetParameter("Segmentation"))
        volume = slicer.mrmlScene.GetNodeByID(parameters.GetParameter("ScalarVolume"))
        roles, base_protocol = _get_roles_and_protocol(segmentation)
        if segmentID in (roles.get("lesion") or ()):  # Each lesion segment has a row of its own.
            roles = {**roles, "lesion": [segmentID]}
        measurements = [
            measurement
            for measurement in _MEASUREMENTS
            if roles.get(measurement.role) == [segmentID] and measurement.name in self.getRequestedKeys()
        ]
        values = self._extract_values(volume, segmentation, roles, base_protocol) if measurements else {}
        return {item.name: values[item.column] for item in measurements if item.column in values}

    def _extract_values(
        self,
        volume: VolumeNode,
        segmentation: SegmentationNode,
        roles: _RoleSegments,
        base_protocol: "Protocol | None",
    ) -> Mapping[str, float]:
        """Measure all roles in one request, and cache the values for the other segments."""
        from PancreasRadiomicsBackend.logic import Cancelled, WorkerError
        from PancreasRadiomicsBackend.logic.blocking import NON_INTERACTIVE_LOGIC
        from PancreasRadiomicsBackend.scene import CaseNodes, compute_content_key
        from PancreasRadiomicsLib.errors import InputError
        from PancreasRadiomicsLib.io.cases.options import normalize_case_options

        protocol = build_measurement_protocol("" if volume else None, base_protocol)
        # A hardened copy no longer has the CT's grid, but its position is the one that the user chose.
        alignment = "position" if segmentation.GetHideFromEditors() else None
        case = CaseNodes(
            volume, segmentation, roles, options=normalize_case_options({"mask_alignment": alignment})
        )
        key = (compute_content_key(case), protocol)
        if key != self._cached_key:
            try:
                self._cached_values = NON_INTERACTIVE_LOGIC.startExtract(case, protocol).wait()
            except (InputError, WorkerError, Cancelled) as error:
                _logger.warning("Segment Statistics has no pancreas measurements. %s", error)
                return {}
            self._cached_key = key
        return self._cached_values


def _get_roles_and_protocol(segmentation: SegmentationNode) -> tuple[_RoleSegments, "Protocol | None"]:
    """Return the panel's roles and protocol for its own segmentation, or else the suggested roles."""
    from PancreasRadiomicsBackend.scene import get_segments, suggest_roles
    from PancreasRadiomicsPanel.state.parameter_node import ParameterNodeState
    from PancreasRadiomicsPanel.state.selection import CaseSelection

    parameter_node = slicer.mrmlScene.GetSingletonNode("PancreasRadiomics", "vtkMRMLScriptedModuleNode")
    selection = CaseSelection(ParameterNodeState(parameter_node)) if parameter_node else None
    if selection is not None and selection.segmentation is not None:
        # Under a transform, Segment Statistics measures a hidden, hardened copy.
        has_same_segments = get_segments(selection.segmentation).keys() == get_segments(segmentation).keys()
        if selection.segmentation is segmentation or (
            segmentation.GetHideFromEditors() and has_same_segments
        ):
            excluded_roles = {"roi", *selection.role_segmentations}
            roles = {role: ids for role, ids in selection.roles.items() if role not in excluded_roles}
            return roles, selection.protocol
    return suggest_roles(segmentation), None
