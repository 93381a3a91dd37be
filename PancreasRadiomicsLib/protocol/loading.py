"""Find, read and save protocol files."""

import json
import tomllib
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

from ..errors import InputError, make_unknown_name_error
from ..files import RESOURCES, PathLike, read_text, write_json
from . import pyradiomics_file
from .settings import Protocol

MAX_FILE_BYTES = 200_000
ProtocolLike = Protocol | PathLike | Mapping[str, object]

_PARSERS: dict[str, Callable[[str], object]] = {
    ".toml": tomllib.loads,
    ".json": json.loads,
    ".yaml": pyradiomics_file.parse_yaml,
    ".yml": pyradiomics_file.parse_yaml,
}


@cache
def list_bundled_protocols() -> tuple[str, ...]:
    """List the names of the bundled protocols."""
    return tuple(sorted(path.stem for path in (RESOURCES / "Protocols").glob("*.toml")))


def load_protocol(protocol: ProtocolLike) -> Protocol:
    """Load a protocol.

    Parameters
    ----------
    protocol : str, path, mapping or Protocol
        A bundled protocol's name, a TOML or JSON protocol file, a PyRadiomics parameter file, or the content
        of either kind of file as a mapping. A `Protocol` is returned unchanged.

    Returns
    -------
    Protocol

    Raises
    ------
    InputError
        If the name is unknown, the file cannot be read or parsed, or a setting is unknown or invalid.

    Examples
    --------
    >>> len(pr.load_protocol("ipmn-risk").columns)
    317
    >>> parameters = {"setting": {"binWidth": 10}, "featureClass": {"firstorder": ["Mean"]}}
    >>> pr.load_protocol(parameters).texture.bin_width
    10.0
    """
    if isinstance(protocol, Protocol):
        return protocol
    if isinstance(protocol, Mapping):
        return _parse_protocol(dict(protocol), "custom")
    if not isinstance(protocol, str) and not hasattr(protocol, "__fspath__"):
        raise InputError(
            f"The protocol is of type {type(protocol).__name__}",
            code="invalid_value",
            remedy="give a bundled protocol's name, a file or a mapping of settings",
            parameter="protocol",
        )
    if str(protocol).casefold() in list_bundled_protocols():
        return _load_bundled_protocol(str(protocol).casefold())
    path = Path(protocol)
    if not path.suffix and not path.exists():
        raise make_unknown_name_error("protocol", protocol, list_bundled_protocols(), "protocol")
    return _read_protocol(path)


def save_protocol(protocol: Protocol, path: PathLike) -> None:
    """Write every setting to the JSON file `path`, which `load_protocol` reads."""
    if Path(path).suffix.lower() != ".json":
        raise InputError(
            f"Protocols are saved as JSON, but the path is {path}",
            code="invalid_value",
            remedy="use the suffix .json",
            value=path,
        )
    write_json(path, protocol.to_dict())


@cache
def _load_bundled_protocol(name: str) -> Protocol:
    return _read_protocol(RESOURCES / "Protocols" / f"{name}.toml")


def _read_protocol(path: Path) -> Protocol:
    if path.suffix.lower() not in _PARSERS:
        raise InputError(
            f"The protocol file {path} has an unknown suffix",
            code="unsupported_format",
            remedy=f"use one of {', '.join(_PARSERS)}",
            parameter="protocol",
            value=path,
        )
    text = read_text(path, "protocol file", MAX_FILE_BYTES)
    try:
        return _parse_protocol(_PARSERS[path.suffix.lower()](text), path.stem)
    except InputError as error:
        raise error.with_prefix(f"{path.name}: ") from None
    except (ValueError, RecursionError) as error:
        is_nested = isinstance(error, RecursionError)
        reason = "it is nested too deeply" if is_nested else " ".join(str(error).split())
        raise InputError(
            f"The protocol file {path} cannot be parsed ({reason})",
            code="parse_failed",
            remedy="correct it",
            parameter="protocol",
            value=path,
        ) from None


def _parse_protocol(data: object, default_name: str) -> Protocol:
    if not isinstance(data, dict):
        return Protocol.from_dict(data)
    if pyradiomics_file.is_parameter_file(data):
        return pyradiomics_file.translate_parameters(data, default_name)
    return Protocol.from_dict({"name": default_name, **data})
