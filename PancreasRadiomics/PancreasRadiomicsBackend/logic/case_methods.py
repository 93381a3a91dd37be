"""The logic's blocking methods for one case in the scene."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Unpack

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.files import PathLike
from PancreasRadiomicsLib.io.cases.options import CaseOptions
from PancreasRadiomicsLib.protocol.loading import ProtocolLike
from PancreasRadiomicsLib.results import Features, ProgressCallback
from PancreasRadiomicsLib.worker import operations

from .. import scene_output
from ..background_logic import DEFAULT_PROTOCOL
from ..scene import CaseNodes, PhaseNodes, ReaderNodes, RoleAssignments, get_segments
from ..slicer_types import SegmentationNode, VolumeNode
from .blocking import NON_INTERACTIVE_LOGIC, build_case_nodes, wait_for_case_job

if TYPE_CHECKING:
    from PancreasRadiomicsLib.cohort.feature_writer import RowUnit
    from PancreasRadiomicsLib.perturbation.result import CaseStability


class CaseMethods:
    """The part of `PancreasRadiomicsLogic` that measures one case."""

    def installPackages(self, wheels: PathLike | None = None) -> None:
        """Install the worker's packages if they are missing, and compile the feature kernels.

        Parameters
        ----------
        wheels : path, optional
            A directory of wheels to install from. By default, the packages are downloaded.

        Raises
        ------
        InputError
            If the packages cannot be downloaded or written.

        Examples
        --------
        >>> logic.installPackages()
        >>> logic.packagesReady
        True
        """
        NON_INTERACTIVE_LOGIC.startInstall(wheels).wait()

    def loadSample(self) -> CaseNodes:
        """Add a synthetic three-phase CT with a cyst, and its segmentation, to the scene.

        Returns
        -------
        CaseNodes
            `.image` maps each phase to its volume node, and `.segmentation` is the segmentation node.

        Raises
        ------
        PackagesMissing
            If the worker's packages are not installed. Every method that computes raises this.

        Examples
        --------
        >>> case = logic.loadSample()
        >>> sorted(case.image)
        ['arterial', 'noncontrast', 'venous']
        """
        return NON_INTERACTIVE_LOGIC.startSample().wait()

    def extract(
        self,
        volumeNode: PhaseNodes,
        segmentationNode: PhaseNodes,
        protocol: ProtocolLike = DEFAULT_PROTOCOL,
        *,
        roles: RoleAssignments | None = None,
        progress: ProgressCallback | None = None,
        **case_options: Unpack[CaseOptions],
    ) -> Features:
        """Compute the features of one case. Parent transforms are applied, and the nodes are not modified.

        Parameters
        ----------
        volumeNode : vtkMRMLScalarVolumeNode, mapping or None
            The CT, or a mapping of phase to CT. None if the protocol measures only masks.
        segmentationNode : vtkMRMLSegmentationNode or mapping
            The segmentation, a mapping of phase to segmentation, or a mapping of role to segmentation.
        protocol : str, path or Protocol
            A bundled protocol's name, a protocol file, a PyRadiomics parameter file or a `Protocol`.
        roles : mapping, optional
            For a role, the name or ID of its segment, or a list of them; None states that the structure is
            not visible. Other roles are recognised from the segments' names and terminology.
        progress : callable, optional
            Called with the number of completed steps, their total and a description. `print` is suitable.
        **case_options
            Statements about the inputs, as for `PancreasRadiomicsLib.extract`. For example,
            `mask_alignment="position"` accepts a segmentation that was made on another grid.

        Returns
        -------
        Features
            A mapping of column name to value. `.notes` lists quality problems, and `.reasons` explains each
            value that is NaN.

        Raises
        ------
        InputError
            If a node has the wrong type, a required segment is missing, or a mask does not fit the CT.

        Examples
        --------
        >>> features = logic.extract(ct, segmentation, protocol="whole-pancreas")
        >>> len(features)
        924
        """
        case = build_case_nodes(volumeNode, segmentationNode, roles, options=case_options)
        return wait_for_case_job(NON_INTERACTIVE_LOGIC.startExtract(case, protocol), progress)

    def extractLesions(
        self,
        volumeNode: PhaseNodes,
        segmentationNode: PhaseNodes,
        protocol: ProtocolLike,
        *,
        roles: RoleAssignments | None = None,
        progress: ProgressCallback | None = None,
        **case_options: Unpack[CaseOptions],
    ) -> dict[str, Features]:
        """Compute the features of each lesion, which is a connected component of a lesion segment.

        Parameters
        ----------
        volumeNode, segmentationNode, protocol, roles, progress, **case_options
            As for `extract`.

        Returns
        -------
        dict
            The `Features` of each `lesion_id`. Lesion "1" is the largest.

        Raises
        ------
        InputError
            As for `extract`.

        Examples
        --------
        >>> list(logic.extractLesions(ct, segmentation, "ipmn-risk"))
        ['1']
        """
        case = build_case_nodes(volumeNode, segmentationNode, roles, options=case_options)
        return wait_for_case_job(NON_INTERACTIVE_LOGIC.startExtractLesions(case, protocol), progress)

    def extractSegments(
        self,
        volumeNode: PhaseNodes,
        segmentationNode: SegmentationNode,
        protocol: ProtocolLike = DEFAULT_PROTOCOL,
        *,
        segments: Sequence[str] | None = None,
        **case_options: Unpack[CaseOptions],
    ) -> dict[str, Features | InputError]:
        """Compute the protocol's features on each segment, whether or not it has a role.

        Parameters
        ----------
        volumeNode, segmentationNode, protocol, **case_options
            As for `extract`.
        segments : sequence of str, optional
            The names or IDs of the segments to measure. By default, all are measured.

        Returns
        -------
        dict
            By segment name, or by ID where a name is repeated: the `Features`, whose region is `roi`, or the
            `InputError` that rejected this segment.

        Raises
        ------
        InputError
            If a node has the wrong type, or the segmentation does not fit the CT.

        Examples
        --------
        >>> results = logic.extractSegments(ct, segmentation, segments=["Lesion", "Bile duct"])
        >>> results["Lesion"]["roi_original_firstorder_Mean"] < 60
        True
        """
        case = build_case_nodes(volumeNode, segmentationNode, None, options=case_options)
        results = wait_for_case_job(NON_INTERACTIVE_LOGIC.startExtractSegments(case, protocol, segments))
        names = {key: segment.name for key, segment in get_segments(segmentationNode).items()}
        name_counts = Counter(names.values())
        return {
            names[key] if name_counts[names.get(key, "")] == 1 else key: result
            for key, result in results.items()
        }

    def export(
        self,
        features: Features | Mapping[str, Features],
        path: PathLike,
        case_id: str = "case",
        *,
        per: "RowUnit" = "case",
        overwrite: bool = False,
    ) -> None:
        """Write features to a CSV file in full precision, with a provenance file next to it.

        Parameters
        ----------
        features : Features or mapping
            The result of `extract`, `extractLesions` or `extractSegments`.
        path : path
            The CSV file.
        case_id : str
            The value of the `case_id` column.
        per : {"case", "lesion", "segment"}
            What a row describes. With "lesion" or "segment", `features` is a mapping.
        overwrite : bool
            Whether to replace a file that is not an export of the same case.

        Raises
        ------
        InputError
            If the file cannot be written, or would replace other data.

        Examples
        --------
        >>> logic.export(logic.extract(ct, segmentation, "ipmn-risk"), "one-case.csv", case_id="001")
        >>> Path("one-case.csv").read_text().splitlines()[1][:4]
        '001,'
        """
        NON_INTERACTIVE_LOGIC.startExport(features, path, case_id, per=per, overwrite=overwrite).wait()

    def featureMaps(
        self,
        volumeNode: PhaseNodes,
        segmentationNode: PhaseNodes,
        protocol: ProtocolLike = DEFAULT_PROTOCOL,
        features: str | Sequence[str] | None = None,
        *,
        radius: int | None = None,
        roles: RoleAssignments | None = None,
        progress: ProgressCallback | None = None,
        **case_options: Unpack[CaseOptions],
    ) -> dict[str, VolumeNode]:
        """Compute features voxel by voxel, and add each map to the scene as a volume node.

        Parameters
        ----------
        volumeNode, segmentationNode, protocol, roles, progress, **case_options
            As for `extract`.
        features : str or sequence of str, optional
            The columns to map, as for `PancreasRadiomicsLib.feature_maps`.
        radius : int, optional
            The radius of the window in voxels. The default is the protocol's.

        Returns
        -------
        dict
            The new vtkMRMLScalarVolumeNode of each column.

        Raises
        ------
        InputError
            As for `extract`, or if a feature has no map.

        Examples
        --------
        >>> nodes = logic.featureMaps(ct, segmentation, "ipmn-risk", ["lesion_original_firstorder_Mean"])
        >>> nodes["lesion_original_firstorder_Mean"].GetClassName()
        'vtkMRMLScalarVolumeNode'
        """
        case = build_case_nodes(volumeNode, segmentationNode, roles, options=case_options)
        job = NON_INTERACTIVE_LOGIC.startFeatureMaps(case, protocol, features, radius)
        volumes = wait_for_case_job(job, progress)
        scene = case.nodes[0].GetScene()
        return {name: scene_output.add_volume(scene, volume, name) for name, volume in volumes.items()}

    def stability(
        self,
        volumeNode: PhaseNodes,
        segmentationNode: PhaseNodes,
        protocol: ProtocolLike = DEFAULT_PROTOCOL,
        *,
        roles: RoleAssignments | None = None,
        second_reader: ReaderNodes = None,
        seed: int = 0,
        out: PathLike | None = None,
        case_id: str = "case",
        overwrite: bool = False,
        progress: ProgressCallback | None = None,
        **case_options: Unpack[CaseOptions],
    ) -> "CaseStability":
        """Repeat `extract` under each of the protocol's perturbations.

        Parameters
        ----------
        volumeNode, segmentationNode, protocol, roles, progress, **case_options
            As for `extract`.
        second_reader : vtkMRMLSegmentationNode, mapping or list, optional
            Another reader's segmentation of the same CT, or a list with one for each further reader.
        seed : int
            The seed of the random perturbations.
        out : path, optional
            A directory for the values, their ranges and a report.
        case_id : str
            The name of the case in those files.
        overwrite : bool
            Whether to replace the results of another analysis in `out`.

        Returns
        -------
        CaseStability
            `.values` has a row for each of `.variants`, and `.spread()` returns each feature's range by
            perturbation family.

        Raises
        ------
        InputError
            As for `extract`.

        Examples
        --------
        >>> result = logic.stability(ct, segmentation, protocol="whole-pancreas")
        >>> mean_range = result.spread()["noise"]["gland_original_firstorder_Mean"]
        >>> mean_range.low < mean_range.high
        True
        """
        case = build_case_nodes(volumeNode, segmentationNode, roles, second_reader, case_options)
        result = wait_for_case_job(NON_INTERACTIVE_LOGIC.startStability(case, protocol, seed), progress)
        if out is not None:
            NON_INTERACTIVE_LOGIC.startRequest(
                operations.WRITE_STABILITY(out, result, case_id=case_id, overwrite=overwrite)
            ).wait()
        return result
