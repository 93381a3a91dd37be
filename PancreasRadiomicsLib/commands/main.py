"""Parse the command line, run one command, and map errors to exit statuses."""

import argparse
import atexit
import gc
import io
import logging
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from ..errors import InputError, use_parameter_formatter
from ..version import __version__
from .flags import format_flag

#: A command is a module of this package, with underscores for hyphens, that defines `add_arguments(parser)`
#: and `run(arguments) -> int`. Only the selected command is imported.
COMMANDS = {
    "demo": "run a whole synthetic study, from phantoms to a report",
    "extract": "compute the features of one case or a case list",
    "stability": "repeat the extraction under the protocol's perturbations",
    "train": "train and cross-validate a recipe on a feature table",
    "validate": "test a model on a new feature table",
    "predict": "score cases with a model",
    "follow-up": "match each patient's lesions across visits, and measure their growth",
    "maps": "write voxel-wise feature maps",
    "cases": "make a case list from a directory",
    "review": "check a cohort's masks, most suspicious first",
    "series": "list the DICOM series in a directory",
    "protocols": "list the bundled protocols, or save one to edit",
    "models": "list the bundled models, or show one's card",
    "setup": "install the packages that Slicer's worker needs",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. Return 0 on success, 1 if some cases failed, and 2 if the input was rejected."""
    tokens = list(sys.argv[1:] if argv is None else argv)
    if argv is None:
        # Imports allocate many objects and no cycles; collecting them costs a fifth of a short run.
        gc.set_threshold(100_000)
        # A thread that reads a file would otherwise wait 5 ms for the GIL after every block.
        sys.setswitchinterval(0.0002)
        atexit.register(gc.freeze)
    if not tokens or tokens[0] == "help":
        tokens = [*tokens[1:2], "--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):  # A character that the console cannot encode is escaped.
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    with use_parameter_formatter(format_flag):
        return _run_command(tokens)


def _run_command(tokens: Sequence[str]) -> int:
    try:
        arguments = build_parser(tokens[0]).parse_args(tokens)
        return int(_import_command(arguments.command).run(arguments))
    except SystemExit as exit_request:  # argparse has printed the help or a usage error.
        return int(exit_request.code or 0)
    except (InputError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    except MemoryError:
        print(
            "Out of memory: check the size of the masks, or use a computer with more memory.", file=sys.stderr
        )
        return 2
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 130


def _import_command(name: str) -> ModuleType:
    return import_module(f".{name.replace('-', '_')}", __package__)


def build_parser(selected_command: str) -> argparse.ArgumentParser:
    """Build the argument parser, with the options of `selected_command` only."""
    parser = argparse.ArgumentParser(
        prog="pancreas-radiomics",
        description="Pancreas CT radiomics. A research tool, not a medical device.",
        epilog="'help COMMAND' shows its options. Exit status: 0 done; 1 some cases failed; 2 rejected.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        if name == selected_command:
            _import_command(name).add_arguments(subparser)
    return parser
