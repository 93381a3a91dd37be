"""Cached access to protocols and models. A refresh asks for them many times, and must not read the disk."""

import json
from collections.abc import Iterator
from functools import cache, lru_cache

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.modelling.serialization.model_file import (
    DEFAULT_GUIDELINE,
    Model,
    list_bundled_models,
    load_model,
)
from PancreasRadiomicsLib.protocol.loading import list_bundled_protocols, load_protocol
from PancreasRadiomicsLib.protocol.settings import Protocol

BUNDLED_MODEL_NAMES = list_bundled_models()
BUNDLED_PROTOCOL_NAMES = list_bundled_protocols()
DEFAULT_LESION_PROTOCOL = "ipmn-risk"
DEFAULT_GLAND_PROTOCOL = "whole-pancreas"
#: The model that is selected with a protocol, unless a bundled model has the protocol's name.
_DEFAULT_MODELS = {
    "ipmn-risk": DEFAULT_GUIDELINE,
    "ipmn-multimodal": DEFAULT_GUIDELINE,
    "aip-vs-pdac": "aip-vs-pdac-attenuation",
}
_loaded_models: dict[str, Model | InputError] = {}


@cache
def get_bundled_protocol(name: str) -> Protocol:
    return load_protocol(name)


@lru_cache(maxsize=4)
def parse_protocol_json(text: str) -> Protocol:
    return Protocol.from_dict(json.loads(text))


def get_default_model_name(protocol_name: str) -> str:
    """Return the bundled model that goes with a protocol, or "" if there is none."""
    name = _DEFAULT_MODELS.get(protocol_name, protocol_name)
    return name if name in BUNDLED_MODEL_NAMES else ""


def load_cached_model(name: str) -> Model | InputError:
    """Return a bundled model or a model file, or the error that loading it raised."""
    if name not in _loaded_models:
        try:
            _loaded_models[name] = load_model(name)
        except InputError as error:
            _loaded_models[name] = error
    return _loaded_models[name]


def get_bundled_guidelines() -> list[Model]:
    """Return the bundled guidelines, starting with the default one."""
    models = map(load_cached_model, dict.fromkeys((DEFAULT_GUIDELINE, *BUNDLED_MODEL_NAMES)))
    return [model for model in models if isinstance(model, Model) and model.is_guideline]


def load_bundled_files() -> Iterator[None]:
    """Fill the caches, yielding after each file."""
    for name in BUNDLED_PROTOCOL_NAMES:
        get_bundled_protocol(name)
        yield
    for name in BUNDLED_MODEL_NAMES:
        load_cached_model(name)
        yield


def clear_model_file_cache() -> None:
    """Make the next `load_cached_model` of a file read it again."""
    for name in _loaded_models.keys() - BUNDLED_MODEL_NAMES:
        del _loaded_models[name]
