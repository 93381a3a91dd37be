"""The logic's blocking methods for cohorts and models. They forward to the library's functions.

`options` are typed as `Any` because the worker checks them against the signature of the library's function.
"""

from typing import TYPE_CHECKING, Any

from PancreasRadiomicsLib.files import PathLike
from PancreasRadiomicsLib.modelling.serialization.model_file import ModelLike
from PancreasRadiomicsLib.protocol.loading import ProtocolLike
from PancreasRadiomicsLib.results import ProgressCallback
from PancreasRadiomicsLib.worker import operations
from PancreasRadiomicsLib.worker.messages import WorkerRequest

from ..background_logic import DEFAULT_PROTOCOL
from .blocking import NON_INTERACTIVE_LOGIC

if TYPE_CHECKING:
    from PancreasRadiomicsLib.cohort.review import ReviewSummary
    from PancreasRadiomicsLib.cohort.summary import CohortSummary
    from PancreasRadiomicsLib.modelling.evaluation.result import Evaluation


class CohortMethods:
    """The part of `PancreasRadiomicsLogic` that works on case lists and feature tables."""

    def extractCohort(
        self,
        cases: PathLike,
        protocol: ProtocolLike = DEFAULT_PROTOCOL,
        out: PathLike = "features.csv",
        *,
        progress: ProgressCallback | None = None,
        **options: Any,
    ) -> "CohortSummary":
        """Write the features of every case in a case list to a CSV file. Repeating the call resumes it.

        Parameters
        ----------
        cases : path
            The case list.
        protocol, progress
            As for `extract`.
        out : path
            The feature table to write.
        **options
            The other options of `PancreasRadiomicsLib.extract_cohort`, such as `roles` and `jobs`.

        Returns
        -------
        CohortSummary
            `.failed` maps the ID of each case that failed to the reason.

        Raises
        ------
        InputError
            If the case list or an option is invalid. A case that fails raises nothing.

        Examples
        --------
        >>> logic.extractCohort("three-cases.csv", "ipmn-risk", "three-features.csv", jobs=1).failed
        {}
        """
        return _wait_for_request(operations.EXTRACT_COHORT(cases, protocol, out, **options), progress)

    def stabilityCohort(
        self,
        cases: PathLike,
        protocol: ProtocolLike = DEFAULT_PROTOCOL,
        out: PathLike = "stability",
        *,
        progress: ProgressCallback | None = None,
        **options: Any,
    ) -> "CohortSummary":
        """Write each feature's intraclass correlation under perturbation, and a report, to a directory.

        Parameters
        ----------
        cases, protocol, progress
            As for `extractCohort`.
        out : path
            The output directory. Repeating the call resumes the run in it.
        **options
            The other options of `PancreasRadiomicsLib.stability_cohort`, such as `seed` and `jobs`.

        Returns
        -------
        CohortSummary
            As for `extractCohort`.

        Raises
        ------
        InputError
            If the case list or an option is invalid.

        Examples
        --------
        >>> logic.stabilityCohort("three-cases.csv", "ipmn-risk", "three-stability", jobs=1).failed
        {}
        """
        return _wait_for_request(operations.STABILITY_COHORT(cases, protocol, out, **options), progress)

    def review(
        self,
        cases: PathLike,
        out: PathLike = "review",
        *,
        progress: ProgressCallback | None = None,
        **options: Any,
    ) -> "ReviewSummary":
        """Check the masks of a case list, and write a contact sheet with the most suspicious case first.

        Parameters
        ----------
        cases, progress
            As for `extractCohort`.
        out : path
            The output directory.
        **options
            The other options of `PancreasRadiomicsLib.review`, such as `protocol` and `roles`.

        Returns
        -------
        ReviewSummary
            `.cases` lists each case with its warnings.

        Raises
        ------
        InputError
            If the case list or an option is invalid.

        Examples
        --------
        >>> len(logic.review("three-cases.csv", "three-review", jobs=1).cases)
        3
        """
        return _wait_for_request(operations.REVIEW(cases, out, **options), progress)

    def train(
        self,
        features: PathLike,
        label: str,
        recipe: str = "logistic",
        out: PathLike | None = None,
        *,
        progress: ProgressCallback | None = None,
        **options: Any,
    ) -> "Evaluation":
        """Train and cross-validate a classifier on a feature table.

        Parameters
        ----------
        features : path or DataFrame
            The feature table.
        label : str
            The column that holds the outcome.
        recipe : str
            The name of the training recipe.
        out : path, optional
            A directory for the model and its report.
        progress
            As for `extract`.
        **options
            The other options of `PancreasRadiomicsLib.train`, such as `clinical`, `positive` and `site`.

        Returns
        -------
        Evaluation
            `.model`, `.auc` and `.metrics`. Printing it shows the main results.

        Raises
        ------
        InputError
            If a table or an option is invalid.

        Examples
        --------
        >>> training = logic.train("features.csv", "risk", clinical="cases.csv", positive="high", repeats=1)
        >>> 0.5 < training.auc <= 1
        True
        """
        return _wait_for_request(operations.TRAIN(features, label, recipe, out, **options), progress)

    def validate(
        self,
        features: PathLike,
        label: str,
        model: ModelLike,
        out: PathLike | None = None,
        *,
        progress: ProgressCallback | None = None,
        **options: Any,
    ) -> "Evaluation":
        """Evaluate a trained model on the feature table of other patients.

        Parameters
        ----------
        features, label, out, progress
            As for `train`.
        model : str, path or Model
            A bundled model's name, a model file or a `Model`.
        **options
            The other options of `PancreasRadiomicsLib.validate`, such as `clinical` and `site`.

        Returns
        -------
        Evaluation
            As for `train`.

        Raises
        ------
        InputError
            If a table is invalid, or its features were not extracted with the model's protocol.

        Examples
        --------
        >>> evaluation = logic.validate("features.csv", "risk", "model/model.json", clinical="cases.csv")
        >>> 0.5 < evaluation.auc <= 1
        True
        """
        return _wait_for_request(operations.VALIDATE(features, label, model, out, **options), progress)


def _wait_for_request[Result](request: WorkerRequest[Result], progress: ProgressCallback | None) -> Result:
    return NON_INTERACTIVE_LOGIC.startRequest(request).connect(progress=progress).wait()
