"""The command `recommend`."""

from dataclasses import replace
from functools import partial
from typing import Annotated

from cfgraph.cli import options as o

_EXPLAINED_USERS = 1000


def recommend(
    source: o.Source,
    *,
    n: o.Count = 10,
    rank_by: o.RankBy = "relevance",
    max_risk: o.MaxRisk = None,
    titles: o.Titles = None,
    with_bound: Annotated[
        bool, o.option("Add each user's bound to CSV and JSON.", "--with-bound")
    ] = False,
    because: Annotated[
        bool, o.option("Add each item's strongest reason to them.", "--because")
    ] = False,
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
    """Each user's best items, with predictions and a bound on their error.

    \b
    Examples:
      cfgraph recommend sample_data/ratings.csv --user u001 --titles sample_data/products.csv
      cfgraph recommend sample_data/orders.csv --history cast-iron-skillet,whisk -n 5
    """
    from cfgraph.cli import views
    from cfgraph.cli.question import Question
    from cfgraph.cli.source import Sources
    from cfgraph.ranking.ranker import RecommendOptions
    from cfgraph.results.frames import recommendations
    from cfgraph.training.job import Purpose

    sources = Sources(source, reading, meaning, fitting, learner, levels)
    options = RecommendOptions(
        n=n,
        rank_by=rank_by,
        max_risk=max_risk,
        with_bound=with_bound,
        because=because,
        min_chance=min_chance,
    )
    purpose = Purpose(max_risk=max_risk is not None)
    question = Question(
        sources,
        whom,
        output,
        purpose=purpose,
        allow=allow,
        deny=deny,
        titles=titles,
        include_seen=include_seen,
        only_seen=only_seen,
        rules=rules,
    )
    if scheduler is not None:
        return question.on_cluster(partial(recommendations, options=options), scheduler, running)
    sink, engine, request = question.start()
    if sink.format == "table":
        because = because or request.query.users.size <= _EXPLAINED_USERS
        options = replace(options, with_bound=True, because=because, in_words=True)
    return sink.rows(recommendations(engine, request, options), views.recommendations)
