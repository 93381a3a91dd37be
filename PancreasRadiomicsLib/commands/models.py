"""The `models` command: list the bundled models, show a model's card, or export a model or its protocol."""

import argparse
import textwrap
from pathlib import Path

from ..errors import InputError
from ..files import check_output_path
from ..modelling.scoring.card import ModelInput
from ..modelling.serialization.model_file import (
    Model,
    get_private_path,
    has_private_data,
    list_bundled_models,
    load_model,
    save_model,
)
from ..protocol.loading import load_protocol, save_protocol
from .flags import add_overwrite_argument

_LINE_WIDTH = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", metavar="NAME_OR_FILE", help="show this model's card and inputs")
    parser.add_argument("--save-protocol", metavar="FILE", help="write that model's protocol, for 'extract'")
    parser.add_argument(
        "--export", metavar="FILE", help="write a copy of that model that holds no per-patient data"
    )
    parser.add_argument(
        "--include-patient-data",
        action="store_true",
        help="keep support vectors or nearest neighbours, which are patients' values, in the exported copy",
    )
    add_overwrite_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    if not arguments.model:
        if arguments.save_protocol or arguments.export:
            raise InputError(
                "There is no model to save from",
                code="missing_input",
                remedy="name one, as in 'models MODEL'",
            )
        for model in map(load_model, list_bundled_models()):
            _print_section(f"{model.name}: {model.card.title}", [model.card.derived_from])
        print("'models NAME' shows a card. 'help train' lists the recipes for training your own.")
        return 0
    model = load_model(arguments.model)
    if arguments.save_protocol:
        _save_model_protocol(model, Path(arguments.save_protocol), arguments.overwrite)
    if arguments.export:
        _export_model(model, arguments)
    if not arguments.save_protocol and not arguments.export:
        _print_model(model)
    return 0


def _save_model_protocol(model: Model, path: Path, overwrite: bool) -> None:
    if not model.protocol:
        raise InputError(
            "There is no protocol to save", code="missing_input", remedy="name a model that has one"
        )
    check_output_path(
        path, overwrite=overwrite, is_same_job=lambda file: load_protocol(file) == model.protocol
    )
    save_protocol(model.protocol, path)
    print(f"Wrote {path}.")


def _export_model(model: Model, arguments: argparse.Namespace) -> None:
    path = arguments.export
    save_model(
        model, path, include_patient_data=arguments.include_patient_data, overwrite=arguments.overwrite
    )
    if has_private_data(model) and arguments.include_patient_data:
        print(
            f"Wrote {path}. It holds training patients' values: share it only as you would share their data."
        )
    elif has_private_data(model):
        print(
            f"Wrote {path}, which holds no per-patient data and cannot score without "
            f"{get_private_path(path)}."
        )
    else:
        print(f"Wrote {path}, which holds no per-patient data.")


def _print_model(model: Model) -> None:
    print(f"{model.name}: {model.card.title}\n")
    sections = model.card.get_sections() | {
        "Protocol": [model.protocol.name] if model.protocol else [],
        "Clinical inputs": list(map(_describe_input, model.clinical_inputs)),
        "Optional measurements": list(map(_describe_input, model.measurement_inputs)),
        "Features": list(map(_describe_input, model.feature_inputs)),
    }
    for heading, paragraphs in sections.items():
        if paragraphs:
            _print_section(heading, paragraphs)


def _describe_input(model_input: ModelInput) -> str:
    has_range = (
        model_input.source != "measurement" and model_input.low is not None and model_input.high is not None
    )
    value_range = f"{model_input.low:.4g} to {model_input.high:.4g}" if has_range else ""
    values = " or ".join(model_input.categories) or f"{value_range} {model_input.display_unit}".strip()
    title = "" if model_input.title == model_input.name else model_input.title
    details = "; ".join(filter(None, (title, values, model_input.description)))
    return f"{model_input.name}: {details or 'a number'}"


def _print_section(heading: str, paragraphs: list[str]) -> None:
    lines = (
        textwrap.fill(text, _LINE_WIDTH, initial_indent="  ", subsequent_indent="    ") for text in paragraphs
    )
    print(heading, *lines, "", sep="\n")
