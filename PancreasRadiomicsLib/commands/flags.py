"""The command-line form of the parameters that error messages refer to."""

import argparse
import shlex

from ..errors import Parameter

#: Flags whose name is not the Python keyword with hyphens.
_FLAG_NAMES = {"roles": "segment", "values": "value"}
#: The placeholder for the value of a KEY=VALUE flag, where it is not VALUE.
_VALUE_PLACEHOLDERS = {"roles": "NAME_OR_LABEL", "image": "CT", "segmentation": "FILE"}


def format_flag(parameter: Parameter) -> str:
    """Format `parameter` as a flag, such as `--segment duct=none` or `--overwrite`."""
    flag = "--" + _FLAG_NAMES.get(parameter.name, parameter.name).replace("_", "-")
    if parameter.value is ...:
        if parameter.key is None:
            return flag
        value = _VALUE_PLACEHOLDERS.get(parameter.name, "VALUE")
    elif parameter.value is True and parameter.key is None:
        return flag
    else:
        value = "none" if parameter.value is None else shlex.quote(str(parameter.value))
    return f"{flag} {value}" if parameter.key is None else f"{flag} {parameter.key}={value}"


def add_overwrite_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--overwrite`, which every command that writes files accepts."""
    parser.add_argument(
        "--overwrite", action="store_true", help="replace an existing output that is not a result of this job"
    )
