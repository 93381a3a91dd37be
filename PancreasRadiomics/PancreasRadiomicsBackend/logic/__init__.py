"""The module's logic, which `slicer.util.getModuleLogic("PancreasRadiomics")` returns."""

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from ..background_logic import BackgroundLogic
from ..installer import PackagesMissing
from ..jobs import Cancelled, WorkerError
from .case_methods import CaseMethods
from .cohort_methods import CohortMethods
from .follow_up_methods import FollowUpMethods
from .scoring_methods import ScoringMethods
from .segmentation_methods import SegmentationMethods

__all__ = ["Cancelled", "PackagesMissing", "PancreasRadiomicsLogic", "WorkerError"]


class PancreasRadiomicsLogic(
    CaseMethods,
    SegmentationMethods,
    ScoringMethods,
    FollowUpMethods,
    CohortMethods,
    BackgroundLogic,
    ScriptedLoadableModuleLogic,
):
    """Pancreas CT radiomics on the nodes of a scene. For research use only.

    Methods whose names begin with `start` return a `Job` immediately. The others block until their result is
    ready, show no dialog, and raise `InputError` for invalid input. All instances share the same workers.

    Examples
    --------
    >>> logic = slicer.util.getModuleLogic("PancreasRadiomics")
    >>> case = logic.loadSample()
    >>> features = logic.extract(case.image, case.segmentation, protocol="ipmn-risk")
    >>> 0 < features["lesion_original_rif_EBF"] < 1
    True
    """
