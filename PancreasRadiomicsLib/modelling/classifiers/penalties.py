"""The penalty of scikit-learn's `LogisticRegression`, whose parameter `C` became `alpha` in version 1.10."""

from sklearn.linear_model import LogisticRegression

_HAS_ALPHA = "alpha" in LogisticRegression().get_params()


def make_penalty_parameters(c: float) -> dict[str, float]:
    """Return the keyword argument for a penalty of inverse strength `c`."""
    return {"alpha": 1 / c} if _HAS_ALPHA else {"C": c}
