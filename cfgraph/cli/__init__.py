"""The command line. Commands import what they need when they run, so that --help is instant."""

import atexit
import gc

from cfgraph.cli import answering, keeping, measuring  # noqa: F401  (they register the commands)
from cfgraph.cli.app import app


def main() -> None:
    atexit.register(gc.freeze)  # collecting at exit would take a fifth of a short command
    app(prog_name="cfgraph")
