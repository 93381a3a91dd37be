"""`demo`: a whole study on synthetic phantoms."""

import argparse
from functools import partial


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="a new directory for the phantoms and results"
    )


def run(arguments: argparse.Namespace) -> int:
    print("A whole study on synthetic data.\n", flush=True)
    from ..workflows.demo import run_demo

    report = run_demo(arguments.out, partial(print, flush=True))
    print(f"\nOpen {report} in a browser. All of this is synthetic, and says nothing about patients.")
    return 0
