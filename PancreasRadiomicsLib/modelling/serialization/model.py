"""`Model`, and its conversion to and from JSON data.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ...errors import InputError, Parameter
from ...protocol.schema import parse_dataclass, to_json_data
from ...protocol.settings import MAX_COLUMNS, Protocol
from ..scoring.card import ModelCard, ModelInput
from ..scoring.frames import predict_frame
from ..scoring.input_checks import AllowedCodes, format_protocol_label
from ..scoring.kinds import list_model_kinds
from ..scoring.output import Scorer
from ..scoring.predictors import Array
from .private_data import PRIVATE_KEYS, Parameters

if TYPE_CHECKING:
    import pandas as pd

FORMAT = "pancreas-radiomics-model"
#: Version 2 only adds optional keys, so one reader serves both versions.
FORMAT_VERSION = 2
#: The limit on a model's classes, and on one input's categories.
MAX_CATEGORY_COUNT = 100


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A classifier, guideline or set of reference ranges, with everything needed to apply it.

    Attributes
    ----------
    kind
        The module of `modelling.scoring.kinds` that reads `parameters`.
    inputs
        The features and clinical values that the model reads.
    classes
        The class names. Of two classes, the second is the positive one.
    protocol
        How the features are extracted. None if the model reads none, or if its training table did not say.
    training_protocol_label
        The name and fingerprint of the training table's protocol, if only those are known.
    """

    name: str
    kind: str
    card: ModelCard
    inputs: tuple[ModelInput, ...]
    classes: tuple[str, ...] = ()
    protocol: Protocol | None = None
    parameters: Parameters = field(default_factory=dict)
    training_protocol_label: str = ""

    def __post_init__(self) -> None:
        if self.kind not in list_model_kinds():
            raise InputError(
                f"The model kind '{self.kind}' is not known",
                code="unknown_name",
                remedy="update PancreasRadiomics",
            )
        input_names = {model_input.name for model_input in self.inputs}
        if len(set(self.classes)) < len(self.classes) or len(input_names) < len(self.inputs):
            raise ValueError("it lists a class or an input twice")
        if any(size.replaces not in input_names for size in self.inputs if size.replaces):
            raise ValueError("a typed size replaces no input")
        if max(map(len, (self.classes, *(item.categories for item in self.inputs)))) > MAX_CATEGORY_COUNT:
            raise InputError(
                f"The model has more than {MAX_CATEGORY_COUNT} classes or categories",
                code="limit_exceeded",
                remedy="merge some, and train it again",
            )
        if PRIVATE_KEYS not in self.parameters:
            _ = self.scorer  # Building the scorer validates the parameters.

    @cached_property
    def scorer(self) -> Scorer:
        if PRIVATE_KEYS in self.parameters:
            raise InputError(
                f"The model '{self.name}' scores with rows of its training table (support vectors or nearest "
                "neighbours), which are not in its shareable file",
                code="private_data_missing",
                remedy=(
                    "keep its .private.json file in the same directory, or have it saved with ",
                    Parameter("include_patient_data", True),
                ),
                parameter="model",
            )
        return import_module(f"..scoring.kinds.{self.kind}", __package__).build_scorer(self)

    def __repr__(self) -> str:
        return f"<Model '{self.name}': {self.card.title}>"

    def __reduce__(self) -> tuple[Callable[[object], Self], tuple[dict[str, object]]]:
        return self.from_dict, (self.to_dict(),)

    @property
    def positive(self) -> str:
        """The positive class; "" unless there are two classes."""
        return self.classes[1] if len(self.classes) == 2 else ""

    @property
    def is_guideline(self) -> bool:
        return self.kind == "rule"

    @cached_property
    def protocol_label(self) -> str:
        """The name and fingerprint of the protocol that features must have; "" if it is unknown."""
        return format_protocol_label(self.protocol) if self.protocol else self.training_protocol_label

    @cached_property
    def feature_inputs(self) -> tuple[ModelInput, ...]:
        """The inputs that are extracted from images."""
        return tuple(model_input for model_input in self.inputs if model_input.source == "feature")

    @cached_property
    def clinical_inputs(self) -> tuple[ModelInput, ...]:
        """The findings and clinical variables that the user supplies."""
        return tuple(model_input for model_input in self.inputs if model_input.source == "clinical")

    @cached_property
    def measurement_inputs(self) -> tuple[ModelInput, ...]:
        """The optional numbers that the user may supply: typed sizes, growth and laboratory values."""
        return tuple(model_input for model_input in self.inputs if model_input.source == "measurement")

    @property
    def classes_(self) -> Array:
        """The classes, in the order of the columns of `predict_proba`."""
        return np.array(self.classes, object)

    @property
    def feature_names_in_(self) -> Array:
        """The names of all inputs."""
        return np.array([model_input.name for model_input in self.inputs], object)

    def predict_proba(self, table: "pd.DataFrame | Array", *, allow: AllowedCodes = ()) -> Array:
        """Compute class probabilities, as a scikit-learn classifier does.

        Parameters
        ----------
        table : pandas.DataFrame or array
            One row per case, with the features and clinical inputs. Other columns are ignored, except that
            `protocol` and `quality_warnings` are checked. An array has the columns `feature_names_in_`.
        allow : str or list of str, optional
            The checks to override, as for `predict`.

        Returns
        -------
        numpy.ndarray
            Of shape (cases, classes), with the columns in the order of `classes_`.

        Raises
        ------
        InputError
            If the model gives no probabilities, or if any row cannot be scored. `pr.predict` instead reports
            such rows and scores the others.

        Examples
        --------
        >>> import pandas as pd
        >>> cases = pd.DataFrame({"solid_component": ["yes"], "symptoms": ["no"], "sex": ["M"]})
        >>> pr.load_model("ipmn-clinical").predict_proba(cases).round(2)
        array([[0.7, 0.3]])
        """
        if not self.classes:
            raise InputError(
                f"The model '{self.name}' gives no probabilities",
                code="invalid_value",
                remedy="use predict instead",
            )
        rows = [
            [row.probabilities[name] for name in self.classes] for row in predict_frame(self, table, allow)
        ]
        return np.array(rows, float).reshape(-1, len(self.classes))

    def predict(self, table: "pd.DataFrame | Array", *, allow: AllowedCodes = ()) -> Array:
        """Return the call for each row of `table`, at the model's threshold. See `predict_proba`."""
        return np.array([prediction.call for prediction in predict_frame(self, table, allow)], object)

    def to_dict(self) -> dict[str, object]:
        """Convert the model to JSON data, including any per-patient data. `save_model` separates that."""
        content = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "kind": self.kind,
            "classes": list(self.classes),
            "card": to_json_data(self.card),
            "inputs": [to_json_data(model_input, include_defaults=False) for model_input in self.inputs],
            "protocol": self.protocol and self.protocol.to_dict(),
            "parameters": self.parameters,
        }
        if self.training_protocol_label:
            content["protocol_label"] = self.training_protocol_label
        return content

    @classmethod
    def from_dict(cls, data: Any) -> Self:
        """Invert `to_dict`, validating everything."""
        check_format_version(data)
        if len(data["inputs"]) > MAX_COLUMNS:
            raise ValueError(f"it has more than {MAX_COLUMNS:,} inputs")
        header_keys = ("name", "kind", "classes", "card", "protocol_label")
        header = parse_dataclass(_ModelHeader, {key: data[key] for key in header_keys if key in data})
        inputs = tuple(parse_dataclass(ModelInput, entry, "inputs") for entry in data["inputs"])
        protocol = None if data["protocol"] is None else Protocol.from_dict(data["protocol"])
        parameters = data["parameters"]
        return cls(
            header.name,
            header.kind,
            header.card,
            inputs,
            header.classes,
            protocol,
            parameters,
            header.protocol_label,
        )


@dataclass(frozen=True)
class _ModelHeader:
    name: str
    kind: str
    classes: tuple[str, ...]
    card: ModelCard
    protocol_label: str = ""


def check_format_version(data: Any) -> None:
    """Raise `InputError` unless `data` is a model in a format that this release reads."""
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InputError(
            "It is not a model file", code="invalid_value", remedy="use the model.json that training wrote"
        )
    version = data["format_version"]
    if version > FORMAT_VERSION:
        raise InputError(
            f"It has format version {version}, from a newer release",
            code="newer_format",
            remedy="update PancreasRadiomics",
        )
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError("its format version is invalid")
