"""The logic's blocking methods for several visits of a patient."""

from collections.abc import Mapping
from datetime import date
from typing import TYPE_CHECKING, Any

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.files import PathLike
from PancreasRadiomicsLib.results import ProgressCallback
from PancreasRadiomicsLib.worker import operations

from ..scene import CaseNodes, PhaseNodes, RoleAssignments, VisitNodes
from ..slicer_types import SegmentationNode, VolumeNode
from .blocking import NON_INTERACTIVE_LOGIC, build_case_nodes, wait_for_case_job

if TYPE_CHECKING:
    from PancreasRadiomicsLib.cohort.growth_summary import GrowthSummary
    from PancreasRadiomicsLib.longitudinal.result import FollowUp
    from PancreasRadiomicsLib.longitudinal.visits import MatchCorrections


class FollowUpMethods:
    """The part of `PancreasRadiomicsLogic` that follows lesions over time."""

    def measureGrowth(
        self,
        visits: Mapping[date | str, CaseNodes | tuple[PhaseNodes, PhaseNodes]],
        *,
        matches: "MatchCorrections | None" = None,
        out: PathLike | None = None,
        patient_id: str = "patient",
        overwrite: bool = False,
    ) -> "FollowUp":
        """Register the visits of one patient, match their lesions, and measure each lesion's growth.

        Parameters
        ----------
        visits : mapping
            For each scan date, a `datetime.date` or a string such as "2024-03-28", the pair of the volume
            node and the segmentation node, or a `CaseNodes`. The volume node may be None. In the results,
            the visits are named "visit 1", "visit 2" and so on, in chronological order.
        matches : mapping, optional
            Corrections of the matching: the `lesion_id` for each pair of a visit's name and a lesion number.
        out : path, optional
            A directory for growth.csv and a report.
        patient_id : str
            The name of the patient in the results.
        overwrite : bool
            Whether to replace other results in `out`.

        Returns
        -------
        FollowUp
            `.lesions` has each lesion's status, growth rate and volume doubling time, with intervals.

        Raises
        ------
        InputError
            If a date is invalid, or as for `extract`.

        Examples
        --------
        >>> visits = {"2024-03-01": (ct, segmentation), "2025-03-01": (ct, segmentation)}
        >>> follow_up = logic.measureGrowth(visits)
        >>> follow_up.lesions[0].diameter.trend
        'within noise'
        """
        dated_cases = sorted(
            ((_parse_date(key), case) for key, case in visits.items()), key=lambda item: item[0]
        )
        visit_nodes = [
            VisitNodes(
                f"visit {number}",
                scan_date,
                case if isinstance(case, CaseNodes) else build_case_nodes(*case, None),
            )
            for number, (scan_date, case) in enumerate(dated_cases, start=1)
        ]
        follow_up = wait_for_case_job(
            NON_INTERACTIVE_LOGIC.startMeasureGrowth(visit_nodes, matches, patient_id)
        )
        if out is not None:
            NON_INTERACTIVE_LOGIC.startRequest(
                operations.WRITE_FOLLOW_UP(out, [follow_up], overwrite=overwrite)
            ).wait()
        return follow_up

    def measureGrowthCohort(
        self,
        cases: PathLike,
        out: PathLike = "follow-up",
        *,
        progress: ProgressCallback | None = None,
        **options: Any,
    ) -> "GrowthSummary":
        """Measure the growth of every lesion in a case list that has a row for each visit.

        Parameters
        ----------
        cases : path
            The case list, with the columns `patient_id` and `scan_date`.
        out : path
            A directory for growth.csv and a report.
        progress
            As for `extract`.
        **options
            The other options of `PancreasRadiomicsLib.measure_growth`, such as `matches` and `protocol`.

        Returns
        -------
        GrowthSummary
            `.failed` maps the ID of each patient that failed to the reason.

        Raises
        ------
        InputError
            If the case list or an option is invalid.

        Examples
        --------
        >>> mask = "phantoms/phantom-01/segmentation.seg.nrrd"
        >>> header = "case_id,patient_id,scan_date,segmentation"
        >>> rows = [header, f"a,p,2024-03-01,{mask}", f"b,p,2025-03-01,{mask}"]
        >>> _ = Path("visits.csv").write_text("\\n".join(rows))
        >>> logic.measureGrowthCohort("visits.csv", "growth", jobs=1).failed
        {}
        """
        request = operations.MEASURE_GROWTH(cases, out, **options)
        return NON_INTERACTIVE_LOGIC.startRequest(request).connect(progress=progress).wait()

    def transferMasks(
        self,
        volumeNode: PhaseNodes,
        segmentationNode: PhaseNodes,
        laterVolumeNode: VolumeNode,
        *,
        roles: RoleAssignments | None = None,
    ) -> SegmentationNode:
        """Register an earlier visit with a later CT, and copy its contours there as a starting point.

        Parameters
        ----------
        volumeNode, segmentationNode, roles
            The earlier visit, as for `extract`. It must have a lesion.
        laterVolumeNode : vtkMRMLScalarVolumeNode
            The CT of the later visit.

        Returns
        -------
        vtkMRMLSegmentationNode
            A new segmentation. Its contours have the earlier sizes, so correct them before measuring growth.

        Raises
        ------
        InputError
            With the code "registration_failed" if the images do not match, or as for `extract`.

        Examples
        --------
        >>> node = logic.transferMasks(ct, segmentation, ct)
        >>> bool(node.GetSegmentation().GetSegmentIdBySegmentName("Lesion"))
        True
        """
        case = build_case_nodes(volumeNode, segmentationNode, roles)
        return wait_for_case_job(NON_INTERACTIVE_LOGIC.startTransferMasks(case, laterVolumeNode))


def _parse_date(value: date | str) -> date:
    try:
        return value if isinstance(value, date) else date.fromisoformat(value)
    except (TypeError, ValueError):
        raise InputError(
            f"The scan date {value!r} is not in the form year-month-day",
            code="invalid_value",
            remedy="write it as in 2024-03-28",
            parameter="visits",
            value=value,
        ) from None
