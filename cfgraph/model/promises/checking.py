"""The one loop: every check that a kind of feedback has, on one model and one split."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from cfgraph.bounds.calibrated.track import TrackEntry, TrackRecord
from cfgraph.data.query.query import Query
from cfgraph.data.ratings import Ratings
from cfgraph.model.engine import Engine, InteractionsEngine, RatingsEngine
from cfgraph.model.promises import lists, ratings
from cfgraph.model.promises.list_cases import ListCases
from cfgraph.model.promises.observations import ESTIMATE, Depth, ModelReplay, Observation
from cfgraph.model.promises.rating_cases import RatingCases
from cfgraph.model.promises.verdicts import Finding, judge
from cfgraph.ranking.backtest.splits import continued

Cases = TypeVar("Cases")

_FEWEST_USERS = 10  # twice what an exported model asks for, as it keeps the track record


def observe(replay: ModelReplay) -> Iterator[Observation]:
    engine = replay.engine
    if isinstance(engine, RatingsEngine):
        return _run(ratings.CHECKS, RatingCases(replay, engine.guarantees), replay.depth)
    assert isinstance(engine, InteractionsEngine)
    return _run(lists.CHECKS, ListCases(replay, engine.guarantees), replay.depth)


def _run(
    checks: Sequence[tuple[Callable[[Cases], Iterator[Observation]], Depth]],
    cases: Cases,
    depth: Depth,
) -> Iterator[Observation]:
    for check, runs_from in checks:
        if depth >= runs_from:
            yield from check(cases)


def check_new_rows(engine: Engine, new: Ratings, query: Query, depth: Depth) -> list[Finding]:
    """An audit of a saved model, whose test rows are those that came after it."""
    split = continued(engine.model.ratings, new)
    return judge(observe(ModelReplay(engine, split, query, depth)), engine.model.track)


def record_findings(track: TrackRecord, findings: Iterable[Finding], date: str) -> TrackRecord:
    """Nothing in a track record is about a single user, so a batch of very few is left out."""
    checked = []
    for finding in findings:
        check = finding.check
        users = finding.figures.users
        if check.is_main and (check.gates or check.status == ESTIMATE) and users >= _FEWEST_USERS:
            outcome = finding.promised, finding.observed, users, finding.verdict
            checked.append((TrackEntry(date, check.promise, *outcome), finding.evidence))
    return track.add_batch(checked)
