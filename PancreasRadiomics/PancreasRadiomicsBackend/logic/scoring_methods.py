"""The logic's blocking methods that score and report one case."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from PancreasRadiomicsLib.errors import InputError, Parameter
from PancreasRadiomicsLib.files import PathLike
from PancreasRadiomicsLib.io.cases.options import CaseOptions
from PancreasRadiomicsLib.modelling.serialization.model_file import ModelLike, load_model
from PancreasRadiomicsLib.results import ProgressCallback
from PancreasRadiomicsLib.worker import operations
from PancreasRadiomicsLib.workflows.prediction.measured_growth import get_growth_values

from ..background_logic import ClinicalValues
from ..scene import PhaseNodes, ReaderNodes, RoleAssignments
from .blocking import NON_INTERACTIVE_LOGIC, build_case_nodes, wait_for_case_job

if TYPE_CHECKING:
    from PancreasRadiomicsLib.longitudinal.result import FollowUp
    from PancreasRadiomicsLib.modelling.scoring.input_checks import AllowedCodes
    from PancreasRadiomicsLib.modelling.scoring.prediction import Prediction, Predictions


class ScoringMethods:
    """The part of `PancreasRadiomicsLogic` that applies models and guidelines."""

    def predict(
        self,
        volumeNode: PhaseNodes = None,
        segmentationNode: PhaseNodes = None,
        model: ModelLike | None = None,
        *,
        features: Any = None,
        clinical: Any = None,
        roles: RoleAssignments | None = None,
        second_reader: ReaderNodes = None,
        growth: "FollowUp | None" = None,
        allow: "AllowedCodes" = (),
        perturb: bool = False,
        seed: int = 0,
        out: PathLike | None = None,
        overwrite: bool = False,
        progress: ProgressCallback | None = None,
        **case_options: Unpack[CaseOptions],
    ) -> "Prediction | Predictions":
        """Score one case, with the model's own protocol, or every row of a feature table.

        Parameters
        ----------
        volumeNode, segmentationNode, roles, second_reader, seed, progress, **case_options
            As for `stability`.
        model : str, path or Model
            A bundled model's name, a model file or a `Model`.
        features : Features or path, optional
            Instead of nodes, the result of `extract` or a feature table. It may also be the first argument.
        clinical : mapping or path, optional
            The model's clinical findings and typed sizes by name, with None for unknown values. With a
            feature table, a table to join to it.
        growth : FollowUp, optional
            The result of `measureGrowth`, from which a guideline takes the growth of the cyst.
        allow : str or sequence of str
            The codes of the quality warnings despite which the score is given.
        perturb : bool
            Whether to compute the range of the score under the protocol's perturbations.
        out : path, optional
            With a feature table, the CSV file to write.
        overwrite : bool
            Whether `out` may replace other data.

        Returns
        -------
        Prediction or dict
            `.call` is the predicted class and `.probabilities` the probability of each class. Printing it
            also shows what the model was derived from. For a table, a mapping of `case_id` to `Prediction`.

        Raises
        ------
        InputError
            As for `extract`, or if the score is withheld because an input is missing or unreliable.

        Examples
        --------
        >>> prediction = logic.predict(ct, segmentation, model="pdac-morphology")
        >>> round(sum(prediction.probabilities.values()), 6)
        1.0
        """
        case = build_case_nodes(volumeNode, segmentationNode, roles, second_reader, case_options)
        if not case.nodes:
            request = operations.PREDICT(
                volumeNode,
                segmentationNode,
                model,
                features=features,
                clinical=clinical,
                roles=roles,
                second_reader=second_reader,
                growth=growth,
                allow=allow,
                perturb=perturb,
                seed=seed,
                out=out,
                overwrite=overwrite,
                **case_options,
            )
            return NON_INTERACTIVE_LOGIC.startRequest(request).connect(progress=progress).wait()
        if model is None:
            raise InputError(
                "No model was given",
                code="missing_input",
                remedy=("name a bundled model or a model file with ", Parameter("model")),
                parameter="model",
            )
        if features is not None or out is not None or not isinstance(clinical, Mapping | None):
            raise InputError(
                "Nodes cannot be combined with tables",
                code="invalid_value",
                remedy="pass clinical= as a mapping, and omit features= and out=",
            )
        values = {**get_growth_values(growth, load_model(model)), **(clinical or {})}
        job = NON_INTERACTIVE_LOGIC.startPredict(case, model, values, perturb, seed, allow=allow)
        prediction = wait_for_case_job(job, progress)
        prediction.raise_if_withheld()
        return prediction

    def reportCase(
        self,
        volumeNode: PhaseNodes,
        segmentationNode: PhaseNodes,
        out: PathLike,
        model: ModelLike | None = None,
        *,
        clinical: ClinicalValues = None,
        growth: "FollowUp | None" = None,
        roles: RoleAssignments | None = None,
        allow: "AllowedCodes" = (),
        perturb: bool = False,
        title: str = "",
        overwrite: bool = False,
        **case_options: Unpack[CaseOptions],
    ) -> Path:
        """Write an HTML report with the CT and its contours, the key measurements, and a model's result.

        Parameters
        ----------
        volumeNode, segmentationNode, clinical, growth, roles, allow, perturb, **case_options
            As for `predict`.
        out : path
            The HTML file to write.
        model : str, path or Model, optional
            The model or guideline whose result is shown.
        title : str
            The name of the case in the report.
        overwrite : bool
            Whether to replace another file.

        Returns
        -------
        Path
            The report.

        Raises
        ------
        InputError
            As for `extract`, or if the file cannot be written.

        Examples
        --------
        >>> logic.reportCase(ct, segmentation, "kyoto.html", model="ipmn-kyoto-2024").name
        'kyoto.html'
        """
        case = build_case_nodes(volumeNode, segmentationNode, roles, options=case_options)
        job = NON_INTERACTIVE_LOGIC.startCaseReport(
            case, model, out, clinical, perturb, title, growth=growth, allow=allow, overwrite=overwrite
        )
        return wait_for_case_job(job)
