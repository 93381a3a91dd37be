"""The logic's non-blocking methods, each of which starts a background job."""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

import slicer

from PancreasRadiomicsLib import packages
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.files import PathLike
from PancreasRadiomicsLib.images.geometry import Vector, Volume
from PancreasRadiomicsLib.io.cases.options import CaseOptions
from PancreasRadiomicsLib.modelling.serialization.model_file import ModelLike, load_model
from PancreasRadiomicsLib.protocol.loading import ProtocolLike
from PancreasRadiomicsLib.protocol.settings import Protocol
from PancreasRadiomicsLib.results import Features, ProgressCallback
from PancreasRadiomicsLib.segmentation.results import CystSegmentation, DuctTrace
from PancreasRadiomicsLib.worker import operations
from PancreasRadiomicsLib.worker.messages import WorkerQueue, WorkerRequest

from . import total_segmentator
from .installer import INSTALLER, ConsentCallback
from .job_steps import case_steps, segmentation_steps, visit_steps
from .job_steps.case_steps import run_with_protocol
from .jobs import Job
from .scene import CaseNodes, RoleAssignments, VisitNodes
from .slicer_types import SegmentationNode, VolumeNode
from .steps import JobSteps, await_request
from .worker_pool import get_shared_pool

if TYPE_CHECKING:
    from PancreasRadiomicsLib.cohort.feature_writer import RowUnit
    from PancreasRadiomicsLib.features.pancreas.measurement import MeasurementLine
    from PancreasRadiomicsLib.longitudinal.result import FollowUp
    from PancreasRadiomicsLib.longitudinal.visits import MatchCorrections
    from PancreasRadiomicsLib.modelling.scoring.input_checks import AllowedCodes
    from PancreasRadiomicsLib.modelling.scoring.prediction import Prediction
    from PancreasRadiomicsLib.perturbation.result import CaseStability

type ClinicalValues = Mapping[str, object] | None
DEFAULT_PROTOCOL = "whole-pancreas"


class BackgroundLogic:
    """Starts jobs. Each `start` method returns immediately, and reports errors to the `failed` callback.

    A `start` method takes the parameters of the blocking method of the same name, with the nodes and roles
    collected in a `CaseNodes`.

    Attributes
    ----------
    confirmInstall
        Shows a prompt, and returns whether to install the worker's packages. If it is None, a job that
        requires missing packages fails with `PackagesMissing`.
    """

    confirmInstall: ConsentCallback | None = None

    @property
    def packagesReady(self) -> bool:
        """Whether the worker's packages are installed."""
        return packages.are_packages_installed()

    @property
    def packagesDirectory(self) -> Path:
        """The directory of the worker's packages."""
        return packages.get_packages_directory()

    @property
    def installPrompt(self) -> str:
        """The text that asks for the user's consent to the installation."""
        return INSTALLER.prompt

    def startInstall(self, wheels: PathLike | None = None) -> Job[None]:
        """Start `installPackages`."""
        return INSTALLER.start(wheels)

    def warmUp(self) -> None:
        """Start the resident worker and load the kernels, so that the first result arrives sooner."""
        if self.packagesReady and not INSTALLER.is_running:
            get_shared_pool().warm_up()

    def shutdown(self) -> None:
        """Cancel all jobs and stop the workers. The next job starts a new worker."""
        for job in list(Job.active_jobs):
            job.cancel()
        get_shared_pool().stop()

    def start(
        self,
        function: str,
        *arguments: object,
        quick: bool = False,
        progress: ProgressCallback | None = None,
        **options: object,
    ) -> Job[Any]:
        """Run any function of the library in a worker.

        Parameters
        ----------
        function : str
            A public name of `PancreasRadiomicsLib`, such as "train", or "module:function" within it.
        *arguments, **options
            The function's arguments: built-in values, paths, arrays, DataFrames or the library's dataclasses.
        quick : bool
            Whether to use the resident worker instead of starting a process.
        progress : callable, optional
            As for `extract`.

        Returns
        -------
        Job
            It fails with `InputError` if the arguments do not match the function.

        Examples
        --------
        >>> logic.start("load_protocol", "ipmn-risk", quick=True).wait().name
        'ipmn-risk'
        """
        queue = WorkerQueue.INTERACTIVE if quick else WorkerQueue.BATCH
        return self.startRequest(WorkerRequest(function, arguments, options, queue)).connect(
            progress=progress
        )

    def startRequest[Result](self, request: WorkerRequest[Result]) -> Job[Result]:
        """Run a request that an entry of `PancreasRadiomicsLib.worker.operations` has built."""
        return self._create_job(await_request(request))

    def startLoadProtocol(self, protocol: ProtocolLike) -> Job[Protocol]:
        """Load a protocol, which may be a PyRadiomics parameter file."""
        return self._create_job(case_steps.resolve_protocol(protocol))

    def startExtract(self, case: CaseNodes, protocol: ProtocolLike = DEFAULT_PROTOCOL) -> Job[Features]:
        """Start `extract`."""
        return self._create_job(run_with_protocol(operations.EXTRACT_CASE, case, protocol), case)

    def startExtractions(self, groups: Sequence[Sequence[case_steps.ExtractionTask]]) -> Job[None]:
        """Run several extractions on one reading of the scene. A group finishes before the next starts."""
        cases = [task.case for group in groups for task in group]
        return self._create_job(case_steps.run_extractions(groups), *cases)

    def startExtractLesions(self, case: CaseNodes, protocol: ProtocolLike) -> Job[dict[str, Features]]:
        """Start `extractLesions`."""
        return self._create_job(case_steps.extract_lesions(case, protocol), case)

    def startExtractSegments(
        self, case: CaseNodes, protocol: ProtocolLike, segmentIds: Sequence[str] | None = None
    ) -> Job[dict[str, Features | InputError]]:
        """Start `extractSegments`. The keys of the result are segment IDs."""
        return self._create_job(case_steps.extract_segments(case, protocol, segmentIds), case)

    def startMeasureLines(
        self, case: CaseNodes, protocol: ProtocolLike | None = None
    ) -> Job[list["MeasurementLine"]]:
        """Locate the diameters and calibres of the regions that `protocol` reads; by default, of all."""
        return self._create_job(case_steps.measure_lines(case, protocol), case)

    def startExport(
        self,
        features: Features | Mapping[str, Features],
        path: PathLike,
        caseId: str = "case",
        *,
        per: "RowUnit" = "case",
        extra_columns: Mapping[str, str | float | None] | None = None,
        overwrite: bool = False,
    ) -> Job[None]:
        """Start `export`. `extra_columns` are written to the same row."""
        return self.startRequest(
            operations.WRITE_FEATURES(
                path, features, case_id=caseId, per=per, extra_columns=extra_columns, overwrite=overwrite
            )
        )

    def startRifOverlays(self, case: CaseNodes, protocol: ProtocolLike) -> Job[dict[str, Volume]]:
        """Compute the masks that the RiFs count: the boundary, marked pixels and the largest component."""
        return self._create_job(run_with_protocol(operations.COMPUTE_RIF_OVERLAYS, case, protocol), case)

    def startFeatureMaps(
        self,
        case: CaseNodes,
        protocol: ProtocolLike,
        features: str | Sequence[str] | None = None,
        radius: int | None = None,
    ) -> Job[dict[str, Volume]]:
        """Compute the maps of `featureMaps`, without adding them to the scene."""
        steps = run_with_protocol(operations.COMPUTE_FEATURE_MAPS, case, protocol, features, radius=radius)
        return self._create_job(steps, case)

    def startStability(
        self, case: CaseNodes, protocol: ProtocolLike = DEFAULT_PROTOCOL, seed: int = 0
    ) -> Job["CaseStability"]:
        """Start `stability`."""
        return self._create_job(run_with_protocol(operations.COMPUTE_STABILITY, case, protocol, seed), case)

    def startVariant(
        self,
        case: CaseNodes,
        protocol: ProtocolLike,
        family: str,
        variant: str,
        seed: int = 0,
        phase: str | None = None,
    ) -> Job[tuple[Volume | None, dict[str, Volume]]]:
        """Compute the image and the region masks that one variant of the stability analysis measures."""
        operation = operations.COMPUTE_VARIANT_VOLUMES
        steps = run_with_protocol(operation, case, protocol, family, variant, seed, phase)
        return self._create_job(steps, case)

    def startPerturbedContours(
        self, case: CaseNodes, protocol: ProtocolLike, seed: int = 0
    ) -> Job[dict[str, Volume]]:
        """Compute the masks of the variants that perturb the contour."""
        steps = run_with_protocol(operations.COMPUTE_PERTURBED_MASKS, case, protocol, seed)
        return self._create_job(steps, case)

    def startRefinement(self, case: CaseNodes, role: str = "lesion") -> Job[Volume]:
        """Refine the mask of `role` with an active contour. The case must have exactly one CT."""
        return self._create_job(segmentation_steps.refine_contour(case, role), case)

    def startSegmentCyst(
        self,
        volumeNode: VolumeNode,
        seed_mm: Vector,
        include_mm: Sequence[Vector] = (),
        exclude_mm: Sequence[Vector] = (),
    ) -> Job[CystSegmentation]:
        """Segment the cyst at the LPS point `seed_mm`, with and without the parts at the other points."""
        steps = segmentation_steps.segment_cyst(volumeNode, seed_mm, include_mm, exclude_mm)
        return self._create_job(steps, CaseNodes(volumeNode, None))

    def startTraceDuct(self, volumeNode: VolumeNode, start_mm: Vector, end_mm: Vector) -> Job[DuctTrace]:
        """Trace the duct between two LPS points."""
        steps = segmentation_steps.trace_duct(volumeNode, start_mm, end_mm)
        return self._create_job(steps, CaseNodes(volumeNode, None))

    def startSegmentPancreas(self, volumeNode: VolumeNode, segmentationNode: SegmentationNode) -> Job[str]:
        """Start `segmentPancreas`. It does not require the worker's packages."""
        is_interactive = self.confirmInstall is not None
        steps = total_segmentator.segment_pancreas(volumeNode, segmentationNode, interactive=is_interactive)
        return Job(
            cast(JobSteps[str], steps), slicer.mrmlScene, CaseNodes(volumeNode, segmentationNode).nodes
        )

    def startTransferMasks(
        self, earlierCase: CaseNodes, volumeNode: VolumeNode, segmentationNode: SegmentationNode = None
    ) -> Job[SegmentationNode]:
        """Start `transferMasks`. The masks are added to `segmentationNode`, or else to a new node."""
        steps = visit_steps.transfer_masks(earlierCase, volumeNode, segmentationNode)
        return self._create_job(steps, earlierCase, CaseNodes(volumeNode, segmentationNode))

    def startReadScanDate(self, volumeNode: VolumeNode) -> Job[date | None]:
        """Read the date of a CT from its DICOM files, or from the case list that it was loaded from."""
        return self._create_job(visit_steps.read_scan_date(volumeNode), CaseNodes(volumeNode, None))

    def startMeasureGrowth(
        self, visits: Sequence[VisitNodes], matches: "MatchCorrections | None" = None, patientId: str = ""
    ) -> Job["FollowUp"]:
        """Start `measureGrowth`."""
        steps = visit_steps.measure_growth(visits, matches, patientId)
        return self._create_job(steps, *(visit.case for visit in visits))

    def startPredict(
        self,
        case: CaseNodes,
        model: ModelLike,
        clinical: ClinicalValues = None,
        perturb: bool = False,
        seed: int = 0,
        *,
        allow: "AllowedCodes" = (),
    ) -> Job["Prediction"]:
        """Start `predict` for one case. A withheld score is a result here, not an error."""
        return self._create_job(case_steps.predict_case(case, model, clinical, perturb, seed, allow), case)

    def startCaseReport(
        self,
        case: CaseNodes,
        model: ModelLike | None,
        path: PathLike,
        clinical: ClinicalValues = None,
        perturb: bool = True,
        title: str = "",
        *,
        growth: "FollowUp | None" = None,
        allow: "AllowedCodes" = (),
        protocol: Protocol | None = None,
        warnings: Sequence[str] = (),
        overwrite: bool = False,
    ) -> Job[Path]:
        """Start `reportCase`.

        The key measurements use the settings of `protocol`, or else of the model's. `warnings` are added to
        those of the report.
        """

        def write_report() -> JobSteps[Path]:
            loaded_model = None if model is None else load_model(model)
            model_case = yield from case_steps.read_model_case(case, loaded_model)
            base_protocol = protocol or (loaded_model.protocol if loaded_model else None)
            measurement_case = yield from case_steps.read_measurement_case(case, base_protocol)
            request = operations.WRITE_CASE_REPORT(
                model_case,
                measurement_case,
                measurement_case.inputs.protocol if measurement_case else None,
                path,
                loaded_model,
                clinical=clinical,
                growth=growth,
                allow=allow,
                perturb=perturb,
                title=title,
                warnings=warnings,
                overwrite=overwrite,
            )
            return (yield from await_request(request))

        return self._create_job(write_report(), case)

    def startSample(self) -> Job[CaseNodes]:
        """Start `loadSample`."""
        request = operations.LOAD_SAMPLE_CASE()
        return self._create_job(case_steps.load_case_into_scene(request, "Synthetic phantom"))

    def startLoadCase(
        self,
        casesPath: PathLike,
        caseId: str,
        protocol: ProtocolLike,
        roles: RoleAssignments | None = None,
        **options: Unpack[CaseOptions],
    ) -> Job[CaseNodes]:
        """Add a case of a case list to the scene, reading it as a cohort run with the same `roles` does."""
        request = operations.LOAD_LISTED_CASE(casesPath, caseId, protocol, roles, **options)
        return self._create_job(case_steps.load_case_into_scene(request, caseId))

    def startSaveContour(self, casesPath: PathLike, caseId: str, case: CaseNodes) -> Job[Path]:
        """Save the edited masks of a listed case to new files, and return a case list that refers to them.

        The user's own case list and segmentation files are not modified.
        """
        return self._create_job(case_steps.save_edited_masks(casesPath, caseId, case), case)

    def _create_job[Result](self, steps: JobSteps[Result], *cases: CaseNodes) -> Job[Result]:
        """Create a job that is cancelled if a node of `cases` is removed."""
        nodes = [node for case in cases for node in case.nodes if node.GetScene() is not None]
        scene = nodes[0].GetScene() if nodes else slicer.mrmlScene
        return Job(self._ensure_packages_and_run(steps), scene, nodes)

    def _ensure_packages_and_run[Result](self, steps: JobSteps[Result]) -> JobSteps[Result]:
        yield from INSTALLER.ensure_installed(self.confirmInstall)
        return (yield from steps)
