"""The command `certify`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cfgraph.cli import options as o

_Premise: Any = o.some("selection_odds")


def certify(
    source: o.Source,
    *,
    bound: Annotated[
        list[str] | None, o.option("Only this kind of bound. Repeatable.", value="NAME")
    ] = None,
    scope: Annotated[
        str | None, o.option("Only bounds of this scope: user, population or list.", value="SCOPE")
    ] = None,
    answers: Annotated[
        str | None,
        o.option(
            "The output of `ask`, with a column `rating` that is empty for a skip.", value="FILE"
        ),
    ] = None,
    levels: o.Levels,
    whom: o.Whom,
    lists: o.Lists,
    premise: _Premise,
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
    from cfgraph.base.errors import CfgraphError
    from cfgraph.cli import bound_views
    from cfgraph.cli.question import Question
    from cfgraph.cli.source import ModelSource
    from cfgraph.model.fit.job import Purpose
    from cfgraph.model.frames.bounds import certificates, check_kinds
    from cfgraph.model.frames.questions import certify_answers

    check_kinds(bound, scope)
    sources = ModelSource(source, reading, meaning, fitting, learner, levels)
    if answers is not None:
        if scheduler is not None:
            raise CfgraphError("--answers needs no cluster. Drop --scheduler.")
        unused = Purpose(lists=False, intervals=False, tuning=False)
        question = Question(sources, whom, output, o.given(lists, premise), unused, [answers])
        sink, engine = question.open()
        request = replace(question.request(engine.model), in_words=sink.format == "table")
        found = certify_answers(engine, Path(answers), request, bound, scope)
        return sink.rows([found], bound_views.bounds)

    purpose = Purpose(lists=lists.max_risk is not None)
    question = Question(sources, whom, output, o.given(lists, premise), purpose)
    if scheduler is not None:
        answer = partial(certificates, kinds=bound, scope=scope)
        return question.on_cluster(answer, scheduler, running)
    sink, engine, query = question.start()
    query = query.asking(in_words=sink.format == "table")
    return sink.rows(certificates(engine, query, bound, scope), bound_views.bounds)
