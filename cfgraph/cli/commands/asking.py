"""The commands that put a question to a model, and `lift`, which measures a mailing."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import cfgraph
from cfgraph.base.errors import CfgraphError
from cfgraph.base.notices import notice
from cfgraph.cli import options as o
from cfgraph.cli.app import command
from cfgraph.data.formats.options import FILE_OPTIONS
from cfgraph.data.query.request import EXTRAS, ITEM_RULES, RULES

if TYPE_CHECKING:
    from cfgraph.cli.invocation import Invocation

_EXPLAINED_USERS = 1000
_SCREENFUL = 24  # lines
_held = partial(o.flag, group="Control group")


@command(
    o.SOURCE,
    *o.request(*EXTRAS),
    *o.LEVELS,
    *o.WHOM,
    *o.request("history", *RULES),
    _held(
        "control", "Leave a random share of the users out of the output.", value="SHARE", kind=float
    ),
    _held("record", "Write everyone's list and group here, for `lift`.", value="FILE"),
    _held("sent", "The date of the mailing. Default: after the last order.", value="DATE"),
    *o.OUTPUT,
    o.switch("wide", "A row per user, with item_1, title_1 and so on.", group="Output"),
    *o.LEARNING,
    o.SCHEDULER,
)
def recommend(call: "Invocation", wide: bool = False) -> None:
    """Each user's best items, with their chances or predicted ratings, and a bound.

    A terminal shows the first few lists. A file, a pipe or --format gets them all.

    \b
    Examples:
      cfgraph recommend sample_data/ratings.csv --user u001 --titles sample_data/products.csv
      cfgraph recommend sample_data/orders.csv --history cast-iron-skillet,whisk -n 5
    """
    from cfgraph.cli import views
    from cfgraph.model.frames.frames import recommendations, widen

    mailing = None
    if call.pick("control", "record", "sent"):
        from cfgraph.cli.mailing import Mailing

        mailing = Mailing(call.inputs, **call.pick("control", "record", "sent", "output"))
    if "scheduler" in call.given:
        if mailing is not None or wide:
            raise CfgraphError("--control and --wide need a single machine. Drop --scheduler.")
        return call.answer_on_cluster(recommendations)
    sink, engine, query = call.start()
    is_plain = wide or bool(query.columns)  # the view for a terminal has its own choice of columns
    if sink.format == "table" and not is_plain:
        because = query.request.because or query.users.size <= _EXPLAINED_USERS
        query = query.asking(
            with_bound=True, because=because, in_words=True, in_summary=query.users.size > 1
        )
    view = partial(views.recommendations)
    if sink.is_terminal and not call.pick("format", "user"):
        view = partial(view, room=_SCREENFUL)
    frames = recommendations(engine, query)
    if mailing is not None:
        frames = iter([mailing.hold_back(engine, query, frames)])
    if wide:
        length = min(query.request.n, len(engine.model.catalogue))
        frames = (widen(frame, length, query.columns) for frame in frames)
    return sink.rows(frames) if is_plain else sink.rows(frames, view)


@command(
    o.SOURCE,
    *o.LEVELS,
    *o.WHOM,
    *o.request("titles", "history", "candidates", "exclude", "selection_odds"),
    *o.OUTPUT,
    *o.LEARNING,
    o.SCHEDULER,
)
def complete(call: "Invocation") -> None:
    """A prediction and an interval for every unrated item, and a bound on their error.

    \b
    Example:
      cfgraph complete sample_data/ratings.csv --user u001 -o completed.csv
    """
    from cfgraph.cli import views
    from cfgraph.model.frames.frames import completions

    call.given["include_unavailable"] = True
    if "scheduler" in call.given:
        call.answer_on_cluster(completions)
        notice("For a bound on the unrated items, run `cfgraph certify` without --scheduler.")
        return
    sink, engine, query = call.start(lists=False)
    closing = partial(engine.completion_in_words, query)
    if sink.format == "table" and sink.path is None:
        sink.rows(completions(engine, query), partial(views.completion, closing=closing))
        return
    sink.rows(completions(engine, query))
    for text in closing():
        notice(text)


@command(
    o.SOURCE,
    o.argument("pairs", "PAIRS", "A file of users and items."),
    *o.LEVELS,
    *o.request("titles", "history"),
    *o.OUTPUT,
    *o.LEARNING,
)
def predict(call: "Invocation", pairs: str) -> None:
    """A prediction and an interval for each pair of a user and an item, in order.

    \b
    Example:
      cfgraph predict sample_data/ratings.csv sample_data/new_ratings.csv -o predicted.csv
    """
    from cfgraph.data.reading.lists import read_pairs
    from cfgraph.model.frames.frames import predictions

    lines = read_pairs(pairs, call.side_reading)
    sink, engine = call.open(lists=False)
    sink.rows([predictions(engine, call.make_request(engine.model), lines)])


@command(
    o.SOURCE,
    o.repeatable("bounds", "Only this kind of bound. Repeatable.", "--bound", value="NAME"),
    o.flag("scope", "Only bounds of this scope: user, population or list.", value="SCOPE"),
    o.flag(
        "answers",
        "The output of `ask`, with a column `rating` that is empty for a skip.",
        value="FILE",
    ),
    *o.LEVELS,
    *o.WHOM,
    *o.request("history", *RULES, "selection_odds"),
    *o.OUTPUT,
    *o.LEARNING,
    o.SCHEDULER,
)
def certify(call: "Invocation", bounds: list[str] | None = None, scope: str | None = None) -> None:
    """Every error bound for each user, with its status and what it assumes.

    \b
    Example:
      cfgraph certify sample_data/ratings.csv --user u001 --scale 1 5
    """
    from cfgraph.cli import views
    from cfgraph.model.frames.bounds import certificates, check_kinds
    from cfgraph.model.frames.questions import certify_answers

    check_kinds(bounds, scope)
    if "answers" in call.given:
        if "scheduler" in call.given:
            raise CfgraphError("--answers needs no cluster. Drop --scheduler.")
        sink, engine = call.open(lists=False, intervals=False, tuning=False)
        request = replace(call.make_request(engine.model), in_words=sink.format == "table")
        found = certify_answers(engine, Path(call.given["answers"]), request, bounds, scope)
        sink.rows([found], views.bounds)
    elif "scheduler" in call.given:
        call.answer_on_cluster(partial(certificates, kinds=bounds, scope=scope))
    else:
        sink, engine, query = call.start(lists="max_risk" in call.given)
        query = query.asking(in_words=sink.format == "table")
        sink.rows(certificates(engine, query, bounds, scope), views.bounds)


@command(
    o.SOURCE,
    o.flag("top", "Draw from each user's K best items, not from all.", value="K", kind=int),
    *o.WHOM,
    *o.request("titles", "history", "n", "candidates", "exclude", "where"),
    *o.OUTPUT,
    *o.LEARNING,
)
def ask(call: "Invocation", top: int | None = None) -> None:
    """Draw random items for each user to rate. Their answers give a proved bound.

    Save the questions, add a column `rating`, leave it empty where there was no answer, and give
    the file to `certify --answers`.

    \b
    Example:
      cfgraph ask sample_data/ratings.csv --user u001 -n 20 --scale 1 5 -o questions.csv
    """
    from cfgraph.cli import views
    from cfgraph.model.frames.questions import questions

    sink, engine, query = call.start(lists=top is not None, intervals=False)
    sink.frame(questions(engine, query, top), views.questions)


@command(
    o.SOURCE,
    o.required(o.flag("item", "The item.", value="ID")),
    o.flag("user", "The user, unless there is a history.", value="ID"),
    *o.request("history", "titles"),
    *o.OUTPUT,
    *o.LEARNING,
)
def explain(call: "Invocation", item: str) -> None:
    """Which of a user's ratings moved one prediction, and by how much.

    \b
    Example:
      cfgraph explain sample_data/ratings.csv --user u001 --item whisk
    """
    from cfgraph.cli import views
    from cfgraph.model.frames.frames import explanation

    sink, engine, query = call.start(lists=False, intervals=False)
    sink.frame(explanation(engine, query, item), views.explanation)


@command(
    o.SOURCE,
    o.repeatable("item", "Repeatable. Default: every item.", value="ID"),
    o.flag(
        "by", "orders (the default where they have several lines), users or content.", value="WHAT"
    ),
    *o.request("n", *ITEM_RULES, "titles", "columns"),
    *o.OUTPUT,
    *o.FITTING,
)
def similar(call: "Invocation", item: list[str] | None = None, by: str = "auto") -> None:
    """The items that are most like an item, or most often bought with it.

    \b
    Example:
      cfgraph similar sample_data/orders.csv --item whisk -n 5
    """
    from cfgraph.model.frames.frames import similar_items

    call.given["user"] = []
    sink, engine, query = call.start(lists=False, intervals=False, tuning=False)
    sink.rows([similar_items(engine, query, item, by)])


@command(
    o.SOURCE,
    o.required(o.repeatable("item", "The item. Repeatable.", value="ID")),
    o.flag("n", "Users per item. Default 10.", "-n", "--n", value="N", kind=int),
    o.flag("users", "A file of the only users to consider.", value="FILE"),
    *o.request("include_seen", "only_seen", "min_chance", "columns"),
    *o.OUTPUT,
    *o.LEARNING,
)
def audience(call: "Invocation", item: list[str]) -> None:
    """Whom to tell about an item: the users who are most likely to take it.

    \b
    Example:
      cfgraph audience sample_data/orders.csv --item whisk -n 5
    """
    from cfgraph.model.frames.frames import audiences

    sink, engine, query = call.start(intervals=False)
    sink.rows([audiences(engine, query, item)])


@command(
    o.argument("mailed", "RECORD", "What `recommend --record` wrote."),
    o.argument("source", "ORDERS...", "The orders since the mailing."),
    o.flag("sent", "The date of the mailing, in place of the record's.", value="DATE"),
    o.flag(
        "control",
        "The share that another system drew, to check the groups by.",
        value="SHARE",
        kind=float,
    ),
    *o.OUTPUT,
    *o.READING,
)
def lift(call: "Invocation", mailed: str, source: list[str]) -> None:
    """What a mailing's customers did beyond its control group, with a 95% interval.

    \b
    Example:
      cfgraph recommend sample_data/orders.csv --control 0.3 --record record.csv -o mailing.csv
      cfgraph lift record.csv sample_data/new_orders.csv
    """
    from cfgraph.cli import views

    options = call.pick("sent", "control", *FILE_OPTIONS)
    call.open_sink().frame(cfgraph.lift(mailed, source, **options), views.lift)
