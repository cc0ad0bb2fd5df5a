"""The command `certify`."""

from dataclasses import replace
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
    rank_by: o.RankBy = "relevance",
    max_risk: o.MaxRisk = None,
    levels: o.Levels,
    whom: o.Whom,
    allow: o.Allow = None,
    deny: o.Deny = None,
    include_seen: o.IncludeSeen = False,
    only_seen: o.OnlySeen = False,
    min_chance: o.MinChance = None,
    rules: o.Rules,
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
    from cfgraph.ranking.ranker import RecommendOptions
    from cfgraph.results.frames import certificates
    from cfgraph.training.job import Purpose

    sources = Sources(source, reading, meaning, fitting, learner, levels)
    options = RecommendOptions(n=n, rank_by=rank_by, max_risk=max_risk, min_chance=min_chance)
    purpose = Purpose(lists=max_risk is not None)
    question = Question(
        sources,
        whom,
        output,
        purpose=purpose,
        allow=allow,
        deny=deny,
        include_seen=include_seen,
        only_seen=only_seen,
        rules=rules,
    )
    if scheduler is not None:
        return question.on_cluster(
            partial(certificates, options=options, kinds=bound), scheduler, running
        )
    sink, engine, request = question.start()
    options = replace(options, in_words=sink.format == "table")
    return sink.rows(certificates(engine, request, options, bound), bound_views.bounds)
