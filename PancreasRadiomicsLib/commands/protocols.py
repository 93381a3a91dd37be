"""The `protocols` command: list the bundled protocols, or validate and save one."""

import argparse

from ..errors import InputError
from ..files import check_output_path
from ..protocol.loading import list_bundled_protocols, load_protocol, save_protocol
from ..protocol.settings import Protocol
from .flags import add_overwrite_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "protocol", nargs="?", metavar="NAME_OR_FILE", help="validate and describe only this protocol"
    )
    parser.add_argument(
        "--out", metavar="FILE.json", help="save it with every setting written out, for editing"
    )
    add_overwrite_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    if not arguments.protocol:
        if arguments.out:
            raise InputError(
                "--out requires a protocol to save",
                code="missing_input",
                remedy="name one, as in 'protocols whole-pancreas --out mine.json'",
                parameter="protocol",
            )
        for name in list_bundled_protocols():
            _print_protocol(load_protocol(name))
        return 0
    protocol = load_protocol(arguments.protocol)
    _print_protocol(protocol)
    if arguments.out:
        check_output_path(
            arguments.out,
            overwrite=arguments.overwrite,
            is_same_job=lambda path: load_protocol(path) == protocol,
        )
        save_protocol(protocol, arguments.out)
        print(f"Wrote {arguments.out}")
    return 0


def _print_protocol(protocol: Protocol) -> None:
    requirements = list(protocol.required_roles)
    if protocol.requires_image:
        requirements += [f"{phase} CT" for phase in protocol.phases]
    summary = f"{protocol.name}: {len(protocol.columns)} features"
    print(f"{summary}; needs {', '.join(requirements)}" if requirements else summary)
    print(f"    {protocol.description}")
