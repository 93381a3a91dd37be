"""The neural network."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from sklearn.neural_network import MLPClassifier

from ..folds import Split
from ..scoring.predictors import Array, PredictorData
from .base import Trial, TunedClassifier, concatenate_fold_scores, serialize_linear_model


@dataclass(eq=False, repr=False, kw_only=True)
class TunedNeuralNetwork(TunedClassifier):
    """One hidden layer of logistic units. See `TunedClassifier` for the common parameters and attributes.

    Parameters
    ----------
    hidden_units : tuple of int
        The layer sizes to search.
    weight_decays : tuple of float
        The penalties to search, as R's nnet defines them. Each fit starts from the previous one.

    Examples
    --------
    >>> from PancreasRadiomicsLib.estimators import TunedNeuralNetwork
    >>> x = np.linspace(-2, 2, 20)[:, None]
    >>> network = TunedNeuralNetwork(hidden_units=(3,), weight_decays=(0.1,))
    >>> network.fit(x, x[:, 0] > 0).predict([[-1], [1]]).tolist()
    [False, True]
    """

    hidden_units: tuple[int, ...] = (10, 11, 12, 13, 14, 15)
    weight_decays: tuple[float, ...] = (0.0625, 0.125, 0.25, 0.5, 1, 2)

    def describe(self) -> str:
        grid = {"hidden units": self.hidden_units, "weight decay": self.weight_decays}
        return f"a neural network {self._describe_grid(grid)}"

    def _make_untuned_copy(self) -> TunedClassifier:
        middle_decay = self.weight_decays[len(self.weight_decays) // 2]
        return replace(self, hidden_units=self.hidden_units[:1], weight_decays=(middle_decay,))

    def _fit_path(self, x: Array, y: Array, unit_count: int) -> Iterator[MLPClassifier]:
        """Yield the same network after fitting it at each weight decay."""
        network = MLPClassifier(
            (unit_count,), "logistic", solver="lbfgs", max_iter=100, tol=1e-3, warm_start=True,
            random_state=self.random_state,
        )  # fmt: skip
        for decay in self.weight_decays:
            network.alpha = 2 * decay  # scikit-learn halves its penalty, and nnet does not.
            yield network.fit(x, y)

    def _run_trials(self, x: Array, y: Array, _patients: Array, splits: list[Split]) -> Iterator[Trial]:
        for unit_count in self.hidden_units:
            fold_scores = []
            for train_rows, test_rows in splits:
                networks = self._fit_path(x[train_rows], y[train_rows], unit_count)
                fold_scores.append([network.predict_proba(x[test_rows]) for network in networks])
            path_scores = concatenate_fold_scores(splits, fold_scores)
            for decay, scores in zip(self.weight_decays, path_scores, strict=True):
                yield Trial({"units": unit_count, "decay": decay}, scores)

    def _refit(self, x: Array, y: Array, _patients: Array, trial: Trial) -> Array:
        networks = self._fit_path(x, y, trial.parameters["units"])
        self.network_ = next(
            network for network in networks if network.alpha == 2 * trial.parameters["decay"]
        )
        return trial.scores

    def _predict_array(self, x: Array) -> Array:
        return np.asarray(self.network_.predict_proba(x))

    def _serialize_fit(self) -> PredictorData:
        hidden_weights, output_weights = self.network_.coefs_
        hidden_intercepts, output_intercepts = self.network_.intercepts_
        return {
            "type": "network",
            "weights": hidden_weights.T.tolist(),
            "intercepts": hidden_intercepts.tolist(),
            "output": serialize_linear_model(output_weights.T, output_intercepts),
        }
