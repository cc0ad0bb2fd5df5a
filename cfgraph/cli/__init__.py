"""The command line. Commands import what they need when they run, so that --help is instant."""

import atexit
import gc
import sys

from cfgraph.cli.app import app
from cfgraph.cli.commands import asking, building, checking

__all__ = ["app", "asking", "building", "checking", "main"]


def main() -> None:
    atexit.register(gc.freeze)  # collecting at exit would take a fifth of a short command
    gc.disable()  # until the command has its imports, which make many objects and no garbage
    gc.set_threshold(200_000)  # the same holds for opening a model and loading compiled loops
    # typer would build the flags of every command, which takes longer than a list does.
    named = [each for each in app.registered_commands if [each.name] == sys.argv[1:2]]
    app.registered_commands = named or app.registered_commands
    app(prog_name="cfgraph")
