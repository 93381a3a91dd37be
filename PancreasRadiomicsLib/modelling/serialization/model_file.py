"""Read and write model files: versioned JSON that holds only data.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import lru_cache, partial
from pathlib import Path

from ...errors import InputError, make_unknown_name_error
from ...files import RESOURCES, PathLike, check_output_path, open_atomic_path, read_text
from .model import FORMAT_VERSION, check_format_version
from .model import Model as Model
from .private_data import (
    FINGERPRINTS_KEY,
    PRIVATE_KEYS,
    holds_training_rows,
    merge_parameters,
    split_parameters,
)

PRIVATE_FORMAT = "pancreas-radiomics-model-private"
MAX_FILE_BYTES = 200_000_000
DEFAULT_GUIDELINE = "ipmn-kyoto-2024"
#: What parsing raises for JSON data that has the wrong structure.
_STRUCTURE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


ModelLike = Model | PathLike


def list_bundled_models() -> tuple[str, ...]:
    """Return the names of the bundled models."""
    return tuple(sorted(path.stem for path in (RESOURCES / "Models").glob("*.json")))


def list_bundled_guidelines() -> tuple[str, ...]:
    """Return the names of the bundled guidelines, starting with `DEFAULT_GUIDELINE`."""
    names = [name for name in list_bundled_models() if load_model(name).is_guideline]
    return tuple(sorted(names, key=lambda name: name != DEFAULT_GUIDELINE))


def get_private_path(model_path: PathLike) -> Path:
    """Return the path of a model's per-patient data: model.private.json for model.json."""
    return Path(model_path).with_suffix(".private.json")


def has_private_data(model: Model) -> bool:
    """Return whether `model` scores with rows of its training table, as a kernel SVM does."""
    return PRIVATE_KEYS in model.parameters or holds_training_rows(model.parameters)


def load_model(model: ModelLike) -> Model:
    """Load a bundled or trained model. Loading runs no code from the file.

    Parameters
    ----------
    model : str, path or Model
        The name of a bundled model, a model file, or the directory that `train` wrote. The model's private
        file is read too, if it is in the same directory.

    Returns
    -------
    Model
        With `card`, `inputs`, `classes`, `protocol` and `predict_proba`.

    Raises
    ------
    InputError
        If the name is unknown, or the file is damaged or was written by a newer release.

    Examples
    --------
    >>> model = pr.load_model("ipmn-clinical")
    >>> [model_input.name for model_input in model.inputs]
    ['solid_component', 'symptoms', 'sex']
    """
    if isinstance(model, Model):
        return model
    path = _resolve_model_path(model)
    text = read_text(path, "model file", MAX_FILE_BYTES)
    private_path = get_private_path(path)
    private_text = None
    with suppress(InputError):  # It is optional, and other users may lack permission to read it.
        private_text = read_text(private_path, "private model file", MAX_FILE_BYTES)
    try:
        return _parse_model(text, private_text)
    except InputError as error:
        raise error.with_prefix(f"Cannot use the model file {path}. ") from None
    except _STRUCTURE_ERRORS as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())[:120]
        raise InputError(
            f"The model file {path} is damaged ({reason})",
            code="damaged_file",
            remedy="copy it again, or train the model again",
            parameter="model",
            value=path,
        ) from error


def _resolve_model_path(model: PathLike) -> Path:
    if not isinstance(model, str | os.PathLike):
        raise InputError(
            f"A {type(model).__name__} is not a model",
            code="invalid_value",
            remedy="pass the name of a bundled model, the path of a model file, or the .model of a training "
            "result",
            parameter="model",
        )
    path = Path(model)
    if str(model).casefold() in list_bundled_models():
        return RESOURCES / "Models" / f"{str(model).casefold()}.json"
    if path.is_dir():
        return path / "model.json"
    if path.name == str(model) and not path.suffix and not path.exists():
        raise make_unknown_name_error(
            "model", model, [*list_bundled_models(), "the path of a model.json"], "model"
        )
    return path


def save_model(
    model: ModelLike, path: PathLike, *, include_patient_data: bool = False, overwrite: bool = False
) -> None:
    """Write a model file that holds no per-patient data.

    Hashes of the training cases, support vectors and nearest neighbours go to a second file, which ends in
    `.private.json` and is not meant to be shared.

    Parameters
    ----------
    model : Model, str or path
        The model, or anything that `load_model` accepts.
    path : str or path
        The JSON file to write.
    include_patient_data : bool, optional
        Whether to keep support vectors or nearest neighbours, which are patients' values, in the model file.
        Such a model cannot score without them.
    overwrite : bool, optional
        Whether to replace a file that holds anything other than this model.

    Returns
    -------
    None

    Raises
    ------
    InputError
        If `path` exists, or cannot be written.

    Examples
    --------
    >>> pr.save_model("model/model.json", "copy.json")
    >>> pr.load_model("copy.json").classes
    ('low', 'high')
    """
    shared_text, private_text = serialize_model(load_model(model), include_patient_data=include_patient_data)
    texts = {Path(path): shared_text} | ({get_private_path(path): private_text} if private_text else {})
    for target, text in texts.items():
        check_output_path(target, overwrite=overwrite, is_same_job=partial(_has_text, text))
    with ExitStack() as stack:
        for target, text in texts.items():
            stack.enter_context(open_atomic_path(target)).write_text(text, encoding="utf-8", newline="")


def _has_text(text: str, path: Path) -> bool:
    return path.read_text(encoding="utf-8") == text


def serialize_model(model: Model, *, include_patient_data: bool = False) -> tuple[str, str | None]:
    """Return the text of the model file, and that of its private file if there is per-patient data."""
    shared, private = split_parameters(model.parameters)
    if include_patient_data and private:
        fingerprints = {key: private.pop(key) for key in (FINGERPRINTS_KEY,) if key in private}
        shared = merge_parameters(shared, private)
        private = fingerprints
    content = model.to_dict() | {"parameters": shared}
    private_content = {
        "format": PRIVATE_FORMAT,
        "format_version": FORMAT_VERSION,
        "warning": "This file describes individual patients. Do not share it.",
        "model_checksum": compute_checksum(content),
        "parameters": private,
    }
    return _format_file(content), _format_file(private_content) if private else None


def _format_file(content: Mapping[str, object]) -> str:
    """Add the checksum. The header is indented for reading, and the parameters take one line."""
    header = {key: value for key, value in content.items() if key != "parameters"}
    header["checksum"] = compute_checksum(content)
    header_text = json.dumps(header, indent=1, ensure_ascii=False, allow_nan=False).removesuffix("\n}")
    parameters_text = json.dumps(content["parameters"], separators=(",", ":"), allow_nan=False)
    return f'{header_text},\n "parameters": {parameters_text}\n}}\n'


def compute_checksum(content: Mapping[str, object]) -> str:
    """Hash the values of `content`, independently of line endings, indentation and key order.

    A changed digit would otherwise leave a well-formed file that gives wrong scores.
    """
    values = {key: value for key, value in content.items() if key != "checksum"}
    text = json.dumps(values, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode()).hexdigest()


@lru_cache(maxsize=8)
def _parse_model(text: str, private_text: str | None) -> Model:
    """Cached on the content, so that scoring many cases by file name parses the file once."""
    data = json.loads(text)
    check_format_version(data)
    if data["checksum"] != compute_checksum(data):
        raise ValueError("it was changed after it was saved")
    if private_text is not None:
        private = json.loads(private_text)
        if private["checksum"] != compute_checksum(private):
            raise ValueError("its private file was changed after it was saved")
        if private["model_checksum"] == data["checksum"]:  # Otherwise it is left over from another model.
            data["parameters"] = merge_parameters(data["parameters"], private["parameters"])
    return Model.from_dict(data)
