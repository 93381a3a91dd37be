"""Separate the per-patient data in a model's parameters from what can be shared."""

from collections.abc import Mapping
from typing import Any

type Parameters = Mapping[str, Any]

#: A hash of each training case's features, by which `validate` recognises those cases.
FINGERPRINTS_KEY = "training_fingerprints"
#: In a shared file, lists the keys that scoring needs from the private file.
PRIVATE_KEYS = "private_keys"
#: The key under which predictors and transforms hold rows of the training table.
_ROWS_KEY = "vectors"


def holds_training_rows(data: object) -> bool:
    """Return whether JSON `data` holds training rows, as support vectors and nearest neighbours do."""
    if isinstance(data, Mapping):
        return _ROWS_KEY in data or any(map(holds_training_rows, data.values()))
    # Lists are homogeneous, so long lists of numbers need not be traversed.
    is_nested = isinstance(data, list) and any(
        isinstance(item, list | Mapping) for item in data[:1] + data[-1:]
    )
    return is_nested and isinstance(data, list) and any(map(holds_training_rows, data))


def split_parameters(parameters: Parameters) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the parameters that can be shared, and those that describe individual patients."""
    scoring_keys = [key for key in ("transforms", "predictor") if holds_training_rows(parameters.get(key))]
    private = {key: value for key, value in parameters.items() if key in (*scoring_keys, FINGERPRINTS_KEY)}
    shared = {key: value for key, value in parameters.items() if key not in private}
    if scoring_keys:
        shared[PRIVATE_KEYS] = scoring_keys
    return shared, private


def merge_parameters(shared: Parameters, private: Parameters) -> dict[str, Any]:
    """Invert `split_parameters`."""
    return {key: value for key, value in shared.items() if key != PRIVATE_KEYS} | dict(private)
