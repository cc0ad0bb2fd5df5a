"""The command line. Commands import what they need when they run, so that --help is instant."""

from cfgraph.cli import answering, keeping, measuring  # noqa: F401  (they register the commands)
from cfgraph.cli.app import app


def main() -> None:
    app(prog_name="cfgraph")
