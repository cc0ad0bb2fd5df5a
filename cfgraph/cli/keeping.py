"""The commands that make, change and describe models."""

from typing import Annotated

import typer

from cfgraph.cli import options as o
from cfgraph.cli.app import command


@command
def fit(
    ratings: o.RatingsFiles,
    *,
    output: Annotated[str, o.option("The model file to write.", "--output", "-o", value="MODEL")],
    titles: o.Titles = None,
    levels: o.Levels,
    learner: o.LearnerName = None,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
    scheduler: o.Scheduler = None,
    running: o.Running,
) -> None:
    """Build the graph once, choose settings, calibrate, and save the model.

    The model holds its users' ratings.

    \b
    Example:
      cfgraph fit sample_data/ratings.csv --titles sample_data/products.csv -o shop.cfg
    """
    from cfgraph.base.errors import CfgraphError
    from cfgraph.cli.output import check_target
    from cfgraph.cli.serve import spread_model
    from cfgraph.cli.source import Sources, save
    from cfgraph.ratings.lists import read_titles

    sources = Sources(ratings, reading, meaning, fitting, learner, levels)
    if sources.is_saved:
        raise CfgraphError(
            f"{ratings[0]} is a saved model. Fit on ratings, or use `cfgraph update`."
        )
    check_target(output, [*sources.files, titles])
    named = {} if titles is None else read_titles(titles, sources.options)
    if scheduler is None:
        model = sources.model()
    else:
        with spread_model(sources, scheduler, running) as spread:
            model = spread.gathered()
    model.ratings.titles.update(named)
    save(model, output, sources.levels)


@command
def update(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved model.")],
    ratings: Annotated[
        list[str] | None, typer.Argument(metavar="[NEW_RATINGS]...", help="Files of new rows.")
    ] = None,
    *,
    forget: Annotated[
        list[str] | None, o.option("Remove this user. Repeatable.", value="USER")
    ] = None,
    retune: Annotated[bool, o.option("Choose the settings again.", "--retune")] = False,
    output: Annotated[
        str | None, o.option("Write here. Default: over MODEL.", "--output", "-o", value="MODEL")
    ] = None,
    calibrate_on: o.CalibrateOn = None,
    reading: o.Reading,
) -> None:
    """Add ratings to a model, or forget users. It equals a fresh fit with the same settings.

    \b
    Examples:
      cfgraph update shop.cfg sample_data/new_ratings.csv
      cfgraph update shop.cfg --forget u002
    """
    from cfgraph.cli.output import check_target
    from cfgraph.cli.source import save
    from cfgraph.ratings.options import ReadOptions
    from cfgraph.ratings.read import parts_of, read_more
    from cfgraph.storage.files import load_model
    from cfgraph.training.update import update as updated

    check_target(output or model, [*(ratings or []), calibrate_on])
    (old, levels), options = load_model(model), ReadOptions(**o.given(reading))
    more = [
        read_more(part, old.ratings, options) for part in (parts_of(ratings) if ratings else [])
    ]
    further = None if calibrate_on is None else read_more(calibrate_on, old.ratings, options)
    save(
        updated(old, more, forget or [], retune=retune, calibrate_on=further),
        output or model,
        levels,
    )


@command
def inspect(source: o.Source, *, output: o.Output, meaning: o.Meaning, reading: o.Reading) -> None:
    """What a file holds and how it was read; for a model, its settings and graph.

    \b
    Example:
      cfgraph inspect sample_data/orders.csv
    """
    from cfgraph.cli.output import Sink
    from cfgraph.cli.source import Sources
    from cfgraph.cli.views import facts_frame
    from cfgraph.training.summary import summary

    sink, sources = Sink.of(output, source), Sources(source, reading, meaning)
    if sources.is_saved:
        facts = summary(sources.model(other_files=False)) | sources.levels
    else:
        facts = sources.ratings().summary()
    sink.document(facts, facts_frame(facts))


@command
def learners(*, output: o.Output) -> None:
    """The learners, graphs and plugin bounds, with the settings that --set takes.

    \b
    Example:
      cfgraph learners --format json
    """
    from cfgraph.cli import views
    from cfgraph.cli.catalogue import catalogue, catalogue_rows
    from cfgraph.cli.output import Sink

    entries = catalogue()
    Sink.of(output).document(entries, catalogue_rows(entries), lambda _: views.catalogue(entries))
