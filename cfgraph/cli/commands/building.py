"""The commands that make, watch, change, serve and describe a model."""

import gc
from contextlib import ExitStack, closing
from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

from cfgraph.base.errors import CfgraphError
from cfgraph.base.files import copying, statuses_of
from cfgraph.base.notices import notice
from cfgraph.cli import options as o
from cfgraph.cli.app import command
from cfgraph.data.query.request import RULES, Request
from cfgraph.model.fit.declared import FitFiles

if TYPE_CHECKING:
    from cfgraph.cli.invocation import Invocation

_USUAL_THRESHOLD = gc.get_threshold()[0]


@command(
    o.RATINGS,
    o.required(o.output("The model file to write.", "MODEL")),
    o.TITLES,
    *o.LEVELS,
    *o.LEARNING,
    o.SCHEDULER,
)
def fit(call: "Invocation", source: list[str], output: str, titles: str | None = None) -> None:
    """Build the graph once, choose settings, calibrate, and save the model.

    The model holds its users' ratings.

    \b
    Example:
      cfgraph fit sample_data/ratings.csv --titles sample_data/products.csv -o shop.cfg
    """
    from cfgraph.data.reading.lists import read_titles
    from cfgraph.model.frames.summary import scorecard, scorecard_line
    from cfgraph.model.storage.files import turn_at

    if call.is_saved:
        raise CfgraphError(
            f"{source[0]} is a saved model. Fit on ratings, or use `cfgraph update`."
        )
    call.check_target(output)
    named = {} if titles is None else read_titles(titles, call.side_reading)
    if "scheduler" in call.given:
        with call.distribute() as distributed:
            model = distributed.gathered()
    else:
        model = call.find_model()
    with turn_at(output), copying(statuses_of(*source)):
        call.save(model.with_titles(named), output)
    lines = scorecard(model.learned.pipeline)
    if lines:
        notice("How well the lists did on past rows (NDCG@10, from 0 to 1; higher is better):")
    for line in lines:
        notice(f"  {scorecard_line(line)}")


@command(
    o.MODEL,
    o.argument("ratings", "NEW_ROWS...", "Rows that it has not seen."),
    *o.request(*RULES),
    *o.LEVELS,
    *o.OUTPUT,
    *o.READING,
)
def monitor(call: "Invocation", model: str, ratings: list[str]) -> None:
    """Each promise of a saved model beside what happened in new rows.

    Exits with 1 when a promise is significantly violated. The model is not changed.

    \b
    Example:
      cfgraph monitor shop.cfg sample_data/new_ratings.csv
    """
    from cfgraph.cli import views
    from cfgraph.model.engine import Engine
    from cfgraph.model.frames.monitoring import monitor_model

    sink = call.open_sink(model)
    opened = call.load(model)
    request = Request(levels=call.levels, **call.parse_rules(opened))
    frame = monitor_model(Engine(opened), ratings, call.reading, request)
    sink.frame(frame, views.monitoring)
    if views.count_violated(frame):
        raise typer.Exit(1)


@command(
    o.MODEL,
    o.argument("ratings", "[NEW_RATINGS]...", "Files of new rows."),
    o.repeatable("forget", "Remove this user. Repeatable.", value="USER"),
    o.switch("retrain", "Learn the ranker and the calibration again now."),
    o.switch("retune", "Choose the settings again too."),
    o.output("Write here. Default: over MODEL.", "MODEL"),
    *o.flags_of(FitFiles, "calibrate_on", "items"),
    o.flag(
        "change_items",
        "Merge these rows or columns into the catalogue, such as stock.",
        value="FILE",
    ),
    o.switch("confirm_drop", "Let --items drop nearly all of the available items."),
    o.flag(
        "answers",
        "The output of `ask` with a column `rating`, or other ratings of items shown at "
        "random. They also correct the predictions and intervals of unrated items.",
        value="FILE",
    ),
    o.flag("store", "Take in the log that `serve --store` keeps here.", value="PATH_OR_URL"),
    *o.READING,
)
def update(
    call: "Invocation", model: str, output: str | None = None, store: str | None = None
) -> None:
    """Add rows to a model, replace or change its catalogue, or forget users.

    It checks the promises on the new rows, and builds the graph and the histories again. The
    ranker and the calibration stay until a training is due.

    \b
    Examples:
      cfgraph update shop.cfg sample_data/new_ratings.csv
      cfgraph update shop.cfg --forget u002
    """
    from cfgraph.data.ids import id_text
    from cfgraph.model.storage.files import turn_at
    from cfgraph.model.update.update import Changes
    from cfgraph.store.live import open_log
    from cfgraph.store.taking import update_with_log

    call.check_target(output or model)
    changes = Changes(**call.pick(*Changes._fields))
    answers = call.given.get("answers")
    with turn_at(output or model), copying(statuses_of(model)), ExitStack() as stack:
        old = call.load(model)
        log = None if store is None else stack.enter_context(closing(open_log(store, old)))
        new = update_with_log(old, log, changes, answers, call.reading, call.levels)
        if new is not old or output is not None:
            call.save(new, output or model)
        if log is not None:  # a server may still hold the old model, and need what the new one has
            log.prune(old.bookmark, list(map(id_text, call.given.get("forget", ()))))


@command(o.MODEL, o.required(o.output("The file to write.")))
def export(call: "Invocation", model: str, output: str) -> None:
    """Write a model that holds no user's id or rows, and answers histories.

    \b
    Example:
      cfgraph export shop.cfg -o public.cfg
    """
    from cfgraph.recommender import load

    call.check_target(output, model)
    load(model).export(output)
    notice(
        f"Saved {output} without users. It shows how popular items are and which go together, "
        "where at least five users stand behind that."
    )


@command(
    o.MODEL,
    o.flag("host", "Default 127.0.0.1. Any other needs a token in CFGRAPH_TOKEN.", value="ADDRESS"),
    o.flag("port", "Default 8000; 0 takes a free one.", value="N", kind=int),
    o.flag("workers", "Processes that answer. Default 1.", value="N", kind=int),
    o.repeatable(
        "allow_host", "A host name that a proxy forwards. With a token, any is taken.", value="NAME"
    ),
    o.flag(
        "time_limit",
        "The CPU time that one request may use. Default 5.",
        value="SECONDS",
        kind=float,
    ),
    o.flag(
        "store",
        "Take events, item changes and users to forget, and log them in this SQLite file or "
        "PostgreSQL database.",
        value="PATH_OR_URL",
    ),
)
def serve(call: "Invocation") -> None:
    """Answer over HTTP, and pick up the model file when it is replaced. Needs the extra `server`.

    Its page /docs describes the requests that it takes.

    \b
    Example:
      cfgraph serve shop.cfg --port 8000
    """
    from cfgraph.server import running

    # `main` tunes the collector for a short life. Here garbage must go, and the imports need no
    # second look.
    gc.freeze()
    gc.set_threshold(_USUAL_THRESHOLD)
    running.serve(**call.given)


@command(o.SOURCE, *o.OUTPUT, *o.MEANING, *o.READING)
def inspect(call: "Invocation") -> None:
    """What a file holds and how it was read; for a model, its settings and graph.

    \b
    Example:
      cfgraph inspect sample_data/orders.csv
    """
    from cfgraph.cli import views
    from cfgraph.model.frames.summary import summary

    sink = call.open_sink()
    if call.is_saved:
        facts = summary(call.find_model()) | asdict(call.levels)
    else:
        facts = call.fit_inputs.read().summary()
    sink.document(facts, views.facts_frame(facts))


@command(*o.OUTPUT)
def learners(call: "Invocation") -> None:
    """The learners, graphs and plugin bounds, with the settings that --set takes.

    \b
    Example:
      cfgraph learners --format json
    """
    from cfgraph.cli.catalogue import catalogue, catalogue_lines, catalogue_rows

    entries = catalogue()
    call.open_sink().document(entries, catalogue_rows(entries), lambda _: catalogue_lines(entries))
