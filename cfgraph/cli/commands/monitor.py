"""The command `monitor`."""

from typing import Annotated, Any

import typer

from cfgraph.cli import options as o

_Options: Any = o.some("n")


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
    from cfgraph.cli.inputs import reading_keywords
    from cfgraph.cli.output import Sink
    from cfgraph.engine import Engine
    from cfgraph.io.options import read_options
    from cfgraph.results.monitoring import monitored
    from cfgraph.storage.files import load_model

    sink, (opened, saved) = Sink.of(output, model, ratings), load_model(model)
    options, asked = read_options(reading_keywords(reading)), replace(saved, **o.given(levels))
    sink.rows(
        [frame := monitored(Engine(opened), ratings, options, asked, lists.n or 10)],
        views.monitoring,
    )
    if (frame["verdict"] == "violated").any():
        raise typer.Exit(1)
