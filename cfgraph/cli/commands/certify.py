"""The command `certify`."""

from functools import partial
from typing import Annotated

from cfgraph.cli import options as o


def certify(
    source: o.Source,
    *,
    bound: Annotated[
        list[str] | None, o.option("Only this kind of bound. Repeatable.", value="NAME")
    ] = None,
    levels: o.Levels,
    whom: o.Whom,
    lists: o.Lists,
    output: o.Output,
    learner: o.LearnerName = None,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
    scheduler: o.Scheduler = None,
    running: o.Running,
) -> None:
    """Every error bound for each user, with its status and what it assumes.

    \b
    Example:
      cfgraph certify sample_data/ratings.csv --user u001 --scale 1 5
    """
    from cfgraph.cli import bound_views
    from cfgraph.cli.question import Question
    from cfgraph.cli.source import Sources
    from cfgraph.results.bounds import certificates
    from cfgraph.training.job import Purpose

    sources = Sources(source, reading, meaning, fitting, learner, levels)
    purpose = Purpose(lists=lists.max_risk is not None)
    question = Question(sources, whom, output, o.given(lists), purpose)
    if scheduler is not None:
        return question.on_cluster(partial(certificates, kinds=bound), scheduler, running)
    sink, engine, query = question.start()
    query = query.asking(in_words=sink.format == "table")
    return sink.rows(certificates(engine, query, bound), bound_views.bounds)
