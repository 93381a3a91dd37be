"""A recipe as a scikit-learn classifier."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from ..perturbation.agreement import RepeatedMeasurements
from .dataset import Dataset
from .estimator_input import TableInput, check_fitted, encode_target, get_input_names, validate_mixed_table
from .fitting import fit_candidate, get_selected_inputs, get_threshold, limit_fit_threads
from .folds import INDEX_NAMES, get_patient_indices
from .preprocessing.preprocessor import is_feature
from .recipes.registry import get_recipe, resolve_options
from .scoring.kinds.pipeline import predict_class_indices
from .scoring.predictors import Array


@dataclass(eq=False, repr=False)
class RecipeClassifier(ClassifierMixin, BaseEstimator):
    """A whole recipe, from imputation to the tuned classifier, as one estimator.

    Every column of `X` is a predictor. Those named like features go through the recipe's selection, and the
    others are clinical predictors. If no column is named like a feature, all count as features.

    Parameters
    ----------
    recipe : str
        The recipe's name.
    selector, classifier : str, optional
        As for `train`.
    stability : RepeatedMeasurements, optional
        The result of `load_stability`. `X` then needs an index level named `case_id`.
    site : str, optional
        A column of `X` by which ComBat harmonises the features.
    use_threshold : bool
        Whether `predict` applies `threshold_`, as `train` does, rather than returning the most probable
        class.
    random_state : int
        The seed.

    Attributes
    ----------
    pipeline_ : sklearn.pipeline.Pipeline
        The fitted steps.
    threshold_ : float or None
        For two classes, the probability that maximises Youden's index on inner held-out scores.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.model_selection import cross_val_score
    >>> from PancreasRadiomicsLib.estimators import RecipeClassifier
    >>> table = pd.read_csv("features.csv").filter(like="_rif_")
    >>> risk = pd.read_csv("cases.csv")["risk"]
    >>> cross_val_score(RecipeClassifier("logistic"), table, risk, cv=3, scoring="roc_auc").shape
    (3,)
    """

    recipe: str = "logistic"
    _: KW_ONLY
    selector: str | None = None
    classifier: str | None = None
    stability: RepeatedMeasurements | None = None
    site: str | None = None
    use_threshold: bool = False
    random_state: int = 0

    def fit(self, X: TableInput, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the recipe. `groups` holds each row's patient, by default from the index level `patient_id`."""
        table = validate_mixed_table(self, X, reset=True)
        self.classes_, labels = encode_target(y, len(table))
        dataset = self._build_dataset(table, labels, groups)
        options = resolve_options(
            get_recipe(self.recipe),
            len(labels),
            selector=self.selector,
            classifier=self.classifier,
            seed=self.random_state,
            combat=self.site is not None,
        )
        candidate = options.recipe.build_design(dataset, options).model
        self.inputs_ = list(candidate.inputs)
        with limit_fit_threads():
            self.pipeline_ = fit_candidate(candidate, dataset.table[self.inputs_], labels)
        self.threshold_ = get_threshold(self.pipeline_)
        return self

    def predict_proba(self, X: TableInput) -> Array:
        """Return the probability of each class, with shape (rows, classes)."""
        table = validate_mixed_table(self, X, reset=False)[self.inputs_]
        self.pipeline_[0].check_sites(table)
        return np.asarray(self.pipeline_.predict_proba(table))

    def predict(self, X: TableInput) -> Array:
        """Return the most probable class or, with `use_threshold`, the call at `threshold_`."""
        probabilities = self.predict_proba(X)
        threshold = self.threshold_ if self.use_threshold else None
        return np.asarray(self.classes_[predict_class_indices(probabilities, threshold)])

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the names of the input columns that the fitted model uses."""
        check_fitted(self)
        is_selected = np.isin(get_input_names(self), list(get_selected_inputs(self.pipeline_)))
        return np.asarray(get_input_names(self, input_features)[is_selected])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _build_dataset(self, table: pd.DataFrame, y: Array, groups: ArrayLike | None) -> Dataset:
        has_case_ids = "case_id" in table.index.names
        if self.stability is not None and not has_case_ids:
            raise ValueError("With stability, X must be a DataFrame with an index level named case_id.")
        case_ids = table.index.get_level_values("case_id") if has_case_ids else np.arange(len(table))
        patients = get_patient_indices(table, len(table), groups)
        predictors = [name for name in table.columns if name != self.site]
        features = tuple(filter(is_feature, predictors)) or tuple(predictors)
        return Dataset(
            table=table.set_axis(pd.MultiIndex.from_arrays([case_ids, patients], names=INDEX_NAMES)),
            y=y,
            classes=tuple(map(str, self.classes_)),
            label="y",
            features=features,
            clinical=tuple(name for name in predictors if name not in features),
            site=self.site,
            stability=self.stability,
        )
