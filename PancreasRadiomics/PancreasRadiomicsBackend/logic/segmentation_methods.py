"""The logic's blocking methods that create segments."""

from collections.abc import Sequence

from PancreasRadiomicsLib.errors import make_unknown_name_error
from PancreasRadiomicsLib.io.cases.reading import run_steps
from PancreasRadiomicsLib.protocol.loading import ProtocolLike
from PancreasRadiomicsLib.segmentation.results import CystSegmentation, DuctTrace

from .. import role_segments, scene_output
from ..scene.case_nodes import check_segmentation_node, check_volume_node
from ..slicer_types import SegmentationNode, VolumeNode
from ..voxel_transfer import convert_ras_to_lps
from .blocking import NON_INTERACTIVE_LOGIC, wait_for_case_job

_DUCT_ROLES = ("duct", "bile_duct")


class SegmentationMethods:
    """The part of `PancreasRadiomicsLogic` that makes masks. Points are in Slicer's RAS coordinates."""

    def createSegments(
        self, volumeNode: VolumeNode, protocol: ProtocolLike, segmentationNode: SegmentationNode = None
    ) -> SegmentationNode:
        """Add a named and coded, empty segment for each role that a protocol uses and a segmentation lacks.

        Parameters
        ----------
        volumeNode : vtkMRMLScalarVolumeNode
            The CT.
        protocol : str, path or Protocol
            As for `extract`.
        segmentationNode : vtkMRMLSegmentationNode, optional
            The segmentation to complete. By default, a new one with the geometry of the CT is added.

        Returns
        -------
        vtkMRMLSegmentationNode
            The segmentation.

        Raises
        ------
        InputError
            If a node has the wrong type, or the protocol is invalid.

        Examples
        --------
        >>> node = logic.createSegments(ct, "ipmn-risk")
        >>> node.GetSegmentation().GetNthSegment(0).GetName()
        'Lesion'
        """
        check_volume_node(volumeNode)
        roles = role_segments.get_protocol_segment_roles(
            NON_INTERACTIVE_LOGIC.startLoadProtocol(protocol).wait()
        )
        node = segmentationNode or scene_output.add_segmentation(volumeNode)
        check_segmentation_node(node)
        role_segments.create_role_segments(node, roles)
        return node

    def segmentCyst(
        self, volumeNode: VolumeNode, segmentationNode: SegmentationNode, seed_ras: Sequence[float]
    ) -> CystSegmentation:
        """Segment the cyst at a point, into an empty or a new lesion segment.

        Parameters
        ----------
        volumeNode : vtkMRMLScalarVolumeNode
            The CT.
        segmentationNode : vtkMRMLSegmentationNode
            The segmentation that receives the cyst.
        seed_ras : sequence of float
            A point inside the cyst, in millimetres.

        Returns
        -------
        CystSegmentation
            `.fluid_hu` is the attenuation of the fluid. `.nodules` lists possible enhancing nodules, which
            are not added to the segmentation.

        Raises
        ------
        InputError
            With the code "no_cyst", if there is no cyst at the point.

        Examples
        --------
        >>> node = logic.createSegments(ct, "ipmn-risk")
        >>> logic.segmentCyst(ct, node, segmentation.GetSegmentCenterRAS("lesion")).fluid_hu < 40
        True
        """
        check_segmentation_node(segmentationNode)
        cyst = wait_for_case_job(
            NON_INTERACTIVE_LOGIC.startSegmentCyst(volumeNode, convert_ras_to_lps(seed_ras))
        )
        run_steps(role_segments.add_role_mask(segmentationNode, "lesion", cyst.mask))
        return cyst

    def traceDuct(
        self,
        volumeNode: VolumeNode,
        segmentationNode: SegmentationNode,
        start_ras: Sequence[float],
        end_ras: Sequence[float],
        role: str = "duct",
    ) -> DuctTrace:
        """Trace a visible duct between two points, and add it to the duct's segment.

        Parameters
        ----------
        volumeNode, segmentationNode
            As for `segmentCyst`.
        start_ras, end_ras : sequence of float
            Two points inside the duct, in millimetres.
        role : {"duct", "bile_duct"}
            The main pancreatic duct or the bile duct.

        Returns
        -------
        DuctTrace
            `.calibre_mm` is the calibre at each of `.distance_mm`, and `.max_calibre_mm` is its maximum.

        Raises
        ------
        InputError
            With the code "no_duct", if no duct connects the points.

        Examples
        --------
        >>> node = logic.createSegments(ct, "ipmn-fukuoka-2017")
        >>> trace = logic.traceDuct(ct, node, (48, 1, -8), (-48, 1, 8))
        >>> round(trace.max_calibre_mm)
        4
        """
        if role not in _DUCT_ROLES:
            raise make_unknown_name_error("duct", role, _DUCT_ROLES, "role")
        check_segmentation_node(segmentationNode)
        job = NON_INTERACTIVE_LOGIC.startTraceDuct(
            volumeNode, convert_ras_to_lps(start_ras), convert_ras_to_lps(end_ras)
        )
        trace = wait_for_case_job(job)
        run_steps(role_segments.merge_role_mask(segmentationNode, role, trace.mask))
        return trace

    def segmentPancreas(self, volumeNode: VolumeNode, segmentationNode: SegmentationNode) -> str:
        """Segment the gland with the TotalSegmentator extension, which takes minutes without a GPU.

        Parameters
        ----------
        volumeNode, segmentationNode
            As for `segmentCyst`.

        Returns
        -------
        str
            The ID of the pancreas segment.

        Raises
        ------
        InputError
            If TotalSegmentator is not installed or fails, or the segmentation already contains the pancreas.

        Examples
        --------
        >>> node = logic.createSegments(ct, "whole-pancreas")
        >>> segment_id = logic.segmentPancreas(ct, node)  # doctest: +SKIP
        """
        return wait_for_case_job(NON_INTERACTIVE_LOGIC.startSegmentPancreas(volumeNode, segmentationNode))
