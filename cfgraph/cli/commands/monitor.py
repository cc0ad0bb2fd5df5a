"""The command `monitor`."""

from typing import Annotated, Any

import typer

from cfgraph.cli import options as o
from cfgraph.data.query.request import RULES

_Options: Any = o.some(*RULES)


def monitor(
    model: o.Model,
    ratings: Annotated[
        list[str], typer.Argument(metavar="NEW_ROWS...", help="Rows that it has not seen.")
    ],
    *,
    lists: _Options,
    levels: o.Levels,
    output: o.Output,
    reading: o.Reading,
) -> None:
    """Each promise of a saved model beside what happened in new rows.

    Exits with 1 when a promise is significantly violated. The model is not changed.

    \b
    Example:
      cfgraph monitor shop.cfg sample_data/new_ratings.csv
    """
    from dataclasses import replace

    from cfgraph.cli import views
    from cfgraph.cli.inputs import items_or_file, reading_keywords
    from cfgraph.cli.output import Sink
    from cfgraph.data.formats.options import read_options
    from cfgraph.data.query.request import Request
    from cfgraph.model.engine import Engine
    from cfgraph.model.frames.monitoring import monitor_model
    from cfgraph.model.storage.files import load_model

    sink = Sink.of(output, model, ratings, lists.candidates, lists.exclude)
    opened, saved = load_model(model)
    rules: dict[str, Any] = o.given(lists) | {
        "candidates": items_or_file(lists.candidates, opened, "--allow"),
        "exclude": items_or_file(lists.exclude, opened, "--deny"),
    }
    request = Request(levels=replace(saved, **o.given(levels)), **rules)
    frame = monitor_model(Engine(opened), ratings, read_options(reading_keywords(reading)), request)
    sink.rows([frame], views.monitoring)
    if (frame["verdict"] == "violated").any():
        raise typer.Exit(1)
