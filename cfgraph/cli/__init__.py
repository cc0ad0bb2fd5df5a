"""The command line. Commands import what they need when they run, so that --help is instant."""

import atexit
import gc
from importlib import import_module

from cfgraph.cli.app import add_command, app

COMMANDS = (
    "recommend",
    "complete",
    "predict",
    "certify",
    "ask",
    "explain",
    "similar",
    "audience",
    "lift",
    "fit",
    "monitor",
    "update",
    "export",
    "serve",
    "inspect",
    "learners",
    "evaluate",
    "audit",
    "report",
)

for _name in COMMANDS:
    add_command(getattr(import_module(f"cfgraph.cli.commands.{_name}"), _name))


def main() -> None:
    atexit.register(gc.freeze)  # collecting at exit would take a fifth of a short command
    gc.set_threshold(200_000)  # the imports make little garbage, and many collections
    app(prog_name="cfgraph")
