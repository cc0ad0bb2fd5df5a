"""The command `update`."""

from contextlib import ExitStack, closing
from typing import Annotated

import typer

from cfgraph.cli import options as o


def update(
    model: o.Model,
    ratings: Annotated[
        list[str] | None, typer.Argument(metavar="[NEW_RATINGS]...", help="Files of new rows.")
    ] = None,
    *,
    forget: Annotated[
        list[str] | None, o.option("Remove this user. Repeatable.", value="USER")
    ] = None,
    retrain: Annotated[
        bool, o.option("Learn the ranker and the calibration again now.", "--retrain")
    ] = False,
    retune: Annotated[bool, o.option("Choose the settings again too.", "--retune")] = False,
    output: Annotated[
        str | None, o.option("Write here. Default: over MODEL.", "--output", "-o", value="MODEL")
    ] = None,
    calibrate_on: o.CalibrateOn = None,
    items: o.Items = None,
    change_items: Annotated[
        str | None,
        o.option("Merge these rows or columns into the catalogue, such as stock.", value="FILE"),
    ] = None,
    confirm_drop: Annotated[
        bool, o.option("Let --items drop nearly all of the available items.", "--confirm-drop")
    ] = False,
    answers: Annotated[
        str | None,
        o.option(
            "The output of `ask` with a column `rating`, or other ratings of items shown at "
            "random. They also correct the predictions and intervals of unrated items.",
            value="FILE",
        ),
    ] = None,
    store: Annotated[
        str | None,
        o.option("Take in the log that `serve --store` keeps here.", value="PATH_OR_URL"),
    ] = None,
    reading: o.Reading,
) -> None:
    """Add rows to a model, replace or change its catalogue, or forget users.

    It checks the promises on the new rows, and builds the graph and the histories again. The
    ranker and the calibration stay until a training is due.

    \b
    Examples:
      cfgraph update shop.cfg sample_data/new_ratings.csv
      cfgraph update shop.cfg --forget u002
    """
    from cfgraph.base.files import copying, statuses_of
    from cfgraph.cli.inputs import reading_keywords
    from cfgraph.cli.output import check_target
    from cfgraph.cli.source import save
    from cfgraph.data.formats.options import read_options
    from cfgraph.data.ids import id_text
    from cfgraph.model.storage.files import load_model
    from cfgraph.model.storage.turns import turn_at
    from cfgraph.model.update.update import Changes
    from cfgraph.store.live import open_log
    from cfgraph.store.taking import update_with_log

    sources = [*(ratings or []), calibrate_on, items, change_items, *(reading.ignore_items or [])]
    check_target(output or model, [*sources, answers, store])
    changes = Changes(
        ratings or None,
        forget or (),
        retune,
        calibrate_on,
        items,
        change_items,
        confirm_drop,
        retrain,
    )
    with turn_at(output or model), copying(statuses_of(model)), ExitStack() as stack:
        old, levels = load_model(model)
        options = read_options(reading_keywords(reading))
        log = None if store is None else stack.enter_context(closing(open_log(store, old)))
        new = update_with_log(old, log, changes, answers, options, levels)
        if new is not old or output is not None:
            save(new, output or model, levels)
        if log is not None:  # a server may still hold the old model, and need what the new one has
            log.prune(old.bookmark, list(map(id_text, forget or ())))
