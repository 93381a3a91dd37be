"""Adapts the library's errors to the parameter names of the console's `logic` methods."""

from dataclasses import replace

from PancreasRadiomicsLib.errors import InputError, Message, Parameter, get_message_parts

_NODE_PARAMETER_NAMES = {"image": "volumeNode", "segmentation": "segmentationNode"}


def convert_error_for_console(error: InputError) -> InputError:
    """Return a copy of `error` that refers to `volumeNode` and `segmentationNode` instead of files."""
    return type(error)(
        _rename_parameters(error.description),
        code=error.code,
        remedy=_rename_parameters(error.remedy),
        parameter=error.parameter and _NODE_PARAMETER_NAMES.get(error.parameter, error.parameter),
        value=error.value,
    )


def _rename_parameters(message: Message) -> Message:
    return [
        replace(part, name=_NODE_PARAMETER_NAMES.get(part.name, part.name))
        if isinstance(part, Parameter)
        else part
        for part in get_message_parts(message)
    ]
