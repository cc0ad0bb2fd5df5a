"""The commands that ask a model."""

from functools import partial
from typing import Annotated

import typer

from cfgraph.cli import options as o
from cfgraph.cli.app import command

_EXPLAINED_USERS = 1000
Item = Annotated[str, o.option("The item.", "--item", value="ID")]


@command
def recommend(
    source: o.Source,
    *,
    n: o.Count = 10,
    rank_by: Annotated[
        str, o.option("relevance (default), rating or lower.", value="WHAT")
    ] = "relevance",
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
    from cfgraph.answers.lists import Listing, recommendations
    from cfgraph.cli import views
    from cfgraph.cli.serve import Job
    from cfgraph.cli.source import Sources

    sources = Sources(source, reading, meaning, fitting, learner, levels)
    job = Job(
        sources, whom, output, allow=allow, deny=deny, titles=titles, include_seen=include_seen
    )
    listing = partial(Listing, n=n, rank_by=rank_by, max_risk=max_risk)
    if scheduler is not None:
        answer = partial(recommendations, listing=listing(with_bound=with_bound, because=because))
        return job.on_cluster(answer, scheduler, running)
    sink, model, request = job.start()
    table = sink.format == "table"
    because = because or (table and len(request.audience) <= _EXPLAINED_USERS)
    frames = recommendations(
        model, request, listing(with_bound=with_bound or table, because=because)
    )
    return sink.rows(frames, views.recommendations)


@command
def complete(
    source: o.Source,
    *,
    titles: o.Titles = None,
    levels: o.Levels,
    whom: o.Whom,
    allow: o.Allow = None,
    deny: o.Deny = None,
    output: o.Output,
    learner: o.LearnerName = None,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
    scheduler: o.Scheduler = None,
    running: o.Running,
) -> None:
    """A prediction and an interval for every unrated item.

    \b
    Example:
      cfgraph complete sample_data/ratings.csv --user u001 -o completed.csv
    """
    from cfgraph.answers.predictions import completions
    from cfgraph.cli.serve import Job
    from cfgraph.cli.source import Sources

    sources = Sources(source, reading, meaning, fitting, learner, levels)
    Job(sources, whom, output, allow=allow, deny=deny, titles=titles).run(
        completions, scheduler, running
    )


@command
def predict(
    source: o.Source,
    pairs: Annotated[str, typer.Argument(metavar="PAIRS", help="A file of users and items.")],
    *,
    titles: o.Titles = None,
    levels: o.Levels,
    history: o.History = None,
    output: o.Output,
    learner: o.LearnerName = None,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
) -> None:
    """A prediction and an interval for each pair of a user and an item, in order.

    \b
    Example:
      cfgraph predict sample_data/ratings.csv sample_data/new_ratings.csv -o predicted.csv
    """
    from cfgraph.answers.predictions import predictions
    from cfgraph.cli.inputs import history_of
    from cfgraph.cli.serve import Job
    from cfgraph.cli.source import Sources
    from cfgraph.ratings.lists import read_history, read_pairs

    sources = Sources(source, reading, meaning, fitting, learner, levels)
    asked = read_pairs(pairs, sources.options)
    sink, model, request = Job(
        sources, None, output, titles=titles, files=[pairs, *(history or [])]
    ).start()
    lines = (
        None
        if history is None
        else read_history(history_of(history, model), model.ratings, sources.options)
    )
    sink.rows([predictions(model, request, asked, lines)])


@command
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
    from cfgraph.answers.bounds import certificates
    from cfgraph.cli import views
    from cfgraph.cli.serve import Job
    from cfgraph.cli.source import Sources

    job = Job(
        Sources(source, reading, meaning, fitting, learner, levels), whom, output, allow=allow
    )
    job.run(
        partial(certificates, n=n, kinds=bound, max_risk=max_risk), scheduler, running, views.bounds
    )


@command
def explain(
    source: o.Source,
    *,
    item: Item,
    user: Annotated[
        str | None, o.option("The user, unless there is a history.", value="ID")
    ] = None,
    history: o.History = None,
    titles: o.Titles = None,
    output: o.Output,
    learner: o.LearnerName = None,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
) -> None:
    """Which of a user's ratings moved one prediction, and by how much.

    \b
    Example:
      cfgraph explain sample_data/ratings.csv --user u001 --item whisk
    """
    from cfgraph.answers.reasons import explanation
    from cfgraph.cli import views
    from cfgraph.cli.serve import Job
    from cfgraph.cli.source import Sources

    whom = o.Whom(user=None if user is None else [user], history=history)
    job = Job(Sources(source, reading, meaning, fitting, learner), whom, output, titles=titles)
    sink, model, request = job.start(needs_intervals=False)
    sink.rows([explanation(model, request, item)], views.explanation)


@command
def similar(
    source: o.Source,
    *,
    item: Item,
    n: o.Count = 10,
    titles: o.Titles = None,
    allow: o.Allow = None,
    deny: o.Deny = None,
    output: o.Output,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
) -> None:
    """An item's neighbours in the graph.

    \b
    Example:
      cfgraph similar sample_data/orders.csv --item whisk -n 5
    """
    from cfgraph.answers.similar import similar_items
    from cfgraph.cli.serve import Job
    from cfgraph.cli.source import Sources

    job = Job(
        Sources(source, reading, meaning, fitting),
        None,
        output,
        allow=allow,
        deny=deny,
        titles=titles,
    )
    sink, model, request = job.start(needs_intervals=False, needs_settings=False)
    sink.rows([similar_items(model, request, item, n)])
