"""The command `recommend`."""

from functools import partial
from typing import Annotated

from cfgraph.base.errors import CfgraphError
from cfgraph.cli import options as o

_EXPLAINED_USERS = 1000
_SCREENFUL = 24  # lines


def recommend(
    source: o.Source,
    *,
    extras: o.Extras,
    levels: o.Levels,
    whom: o.Whom,
    lists: o.Lists,
    held_back: o.Control,
    output: o.Output,
    wide: Annotated[
        bool, o.option("A row per user, with item_1, title_1 and so on.", "--wide", group="Output")
    ] = False,
    learner: o.LearnerName = None,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
    scheduler: o.Scheduler = None,
    running: o.Running,
) -> None:
    """Each user's best items, with their chances or predicted ratings, and a bound.

    A terminal shows the first few lists. A file, a pipe or --format gets them all.

    \b
    Examples:
      cfgraph recommend sample_data/ratings.csv --user u001 --titles sample_data/products.csv
      cfgraph recommend sample_data/orders.csv --history cast-iron-skillet,whisk -n 5
    """
    from cfgraph.cli import views
    from cfgraph.cli.output import View
    from cfgraph.cli.question import Question
    from cfgraph.cli.source import ModelSource
    from cfgraph.cli.wide import widen
    from cfgraph.model.frames.columns import collect
    from cfgraph.model.frames.frames import recommendations

    sources = ModelSource(source, reading, meaning, fitting, learner, levels)
    question = Question(sources, whom, output, o.given(extras, lists))
    mailing = None
    if o.given(held_back):
        from cfgraph.cli.mailing import Mailing

        mailing = Mailing.of(held_back, output, sources.files, question.others())
    if scheduler is not None:
        if mailing is not None or wide:
            raise CfgraphError("--control and --wide need a single machine. Drop --scheduler.")
        return question.on_cluster(recommendations, scheduler, running)
    sink, engine, query = question.start()
    is_plain = wide or bool(query.columns)  # the view for a terminal has its own choice of columns
    if sink.format == "table" and not is_plain:
        because = query.request.because or query.users.size <= _EXPLAINED_USERS
        query = query.asking(
            with_bound=True, because=because, in_words=True, in_summary=query.users.size > 1
        )
    view: View = views.recommendations
    if sink.is_terminal and output.format is None and not whom.user:
        view = partial(views.recommendations, room=_SCREENFUL)
    frames = recommendations(engine, query)
    if mailing is not None:
        frames = iter([mailing.to_send(engine, query, collect(frames))])
    if wide:
        length = min(query.request.n, len(engine.model.catalogue))
        frames = (widen(frame, length, query.columns) for frame in frames)
    return sink.rows(frames) if is_plain else sink.rows(frames, view)
