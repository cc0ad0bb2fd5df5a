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
    n: o.Count = 10,
    max_risk: o.MaxRisk = None,
    levels: o.Levels,
    whom: o.Whom,
    allow: o.Allow = None,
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
    from cfgraph.cli import views
    from cfgraph.cli.question import Question
    from cfgraph.cli.source import Sources
    from cfgraph.ranking.ranker import RecommendOptions
    from cfgraph.results.frames import certificates
    from cfgraph.training.job import Purpose

    sources = Sources(source, reading, meaning, fitting, learner, levels)
    answer = partial(certificates, options=RecommendOptions(n=n, max_risk=max_risk), kinds=bound)
    purpose = Purpose(lists=max_risk is not None)
    question = Question(sources, whom, output, purpose=purpose, allow=allow)
    question.run(answer, scheduler, running, views.bounds)
