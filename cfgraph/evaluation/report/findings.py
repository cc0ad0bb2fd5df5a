"""The measurements that the page shows."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Flags, Indices
from cfgraph.base.errors import CfgraphError
from cfgraph.base.spelling import option
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Levels, Request
from cfgraph.data.reading.inputs import TableSource
from cfgraph.evaluation.accuracy import measure_accuracy
from cfgraph.evaluation.api import read_compared, tabulate
from cfgraph.evaluation.setup import Experiment
from cfgraph.model.engine import Engine
from cfgraph.model.fit.fit import fit
from cfgraph.model.fit.job import FitJob, Purpose
from cfgraph.model.frames.columns import collect
from cfgraph.model.frames.frames import recommendations
from cfgraph.model.frames.query import about_rows, resolve
from cfgraph.model.model import Explicit, Implicit, Model
from cfgraph.model.promises.lists import KNOWN, ListReplay
from cfgraph.model.update.refresh import refresh, refresh_calibration
from cfgraph.model.update.update import chosen_by
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.backtest.replay import clustered_mean, replay
from cfgraph.ranking.rules import SimpleRules
from cfgraph.ranking.tasks import CART, NEXT
from cfgraph.ranking.value import item_prices

MAILING = "mailing"
REPURCHASES = "mailing with repurchases"
WIDGET = "cart widget"
NEXT_CLICK = "next click"
LIST_LENGTH = 10  # as `recommend` gives by default
_SCORE = f"score {{}} (NDCG@{LIST_LENGTH}: 1 is a perfect list, 0 one without a hit)"
# The claim and the caption of each `Measure`.
_OF_RATINGS = (
    "a predicted rating is typically off by {} points (RMSE)",
    "How far predicted ratings were from the real ones.",
)
_OF_NEW_ITEMS = (
    f"the lists of new items {_SCORE}",
    "How high a list put the new items that users went on to take.",
)
_OF_NEXT_ORDERS = (
    f"the lists with repurchases {_SCORE}",
    "The same for each user's next order, where a list may hold what they had before.",
)
_CHANCE_GROUPS = 5  # points on the chart
_FEWEST_IN_A_GROUP = 10  # listed items, to have a standard error
_WHOLE_HORIZON = 0.95  # of its days: a shop may have been closed on the last
_FEWEST_LISTS = 250  # which measure a share to within about three points
_MOST_LISTS = 2000  # and to within one
_WORD = re.compile(r"[^\W\d_]{3,}")  # shorter ones are mostly units and particles
_COMMON_WORD = 1 / 12  # of the titles: such a word, like "set", names no kind of product


class Tally(NamedTuple):
    hits: int  # lists of which an item was taken
    worth: float  # of one unit of each such item. NaN without prices


class Use(NamedTuple):
    """How often lists for one purpose held what was taken, beside the best simple rule."""

    name: str
    lists: int
    users: int  # who took anything. A guest's order counts as one
    ours: Tally
    rule: str
    of_rule: Tally
    lead_error: float  # the standard error of the difference in hits


class Flaws(NamedTuple):
    """What a merchandiser would object to on the lists. Shares are of all lists."""

    repetitive: float  # half the list or more has one word in its titles
    word: str  # the most usual such word
    commonest: str  # the item that is on most lists
    with_commonest: float


class Measure(NamedTuple):
    """One metric of `evaluate`, for the learners and their alternatives."""

    rows: pd.DataFrame
    claim: str  # with a place for the figure
    caption: str


class Findings:
    """Every figure is measured by one fit without some rows, also for a saved model."""

    def __init__(
        self,
        experiment: Experiment,
        compare: Mapping[str, TableSource] | None,
        levels: Levels,
        saved: Engine | None,
    ) -> None:
        if compare and not experiment.hiding.is_given:
            raise CfgraphError(
                f"{option('compare')} needs {option('test')} or {option('split_at')}: the rows "
                "that the other system had not seen when it made its file."
            )
        trial = experiment.make_audit_trial(experiment.hiding, experiment.seed)
        trial = replace(trial, fitted=list(trial.engines()))
        tested = trial.fitted[0]
        self.learner = tested.model.learner.name
        self.is_rated = trial.protocol.predicts_ratings
        self.split = trial.split.description
        self.horizon = tested.horizon  # in days
        self.coverage = levels.coverage

        request = Request(n=LIST_LENGTH, levels=levels)
        *further, main = trial.start_replays(tested, request)
        self.audited = tabulate(main.observe())
        self.later = None  # for dated ratings, the audit on the latest period
        for each in further:
            with suppress(CfgraphError):  # it may hold nobody to check a bound on
                self.later = tabulate(each.observe())
        self.uses: list[Use] = []
        self.days = math.nan  # of the hidden rows that count. NaN unless they follow the others
        self.chances = None  # for groups of listed items: chance, taken and its error
        if isinstance(main, ListReplay):
            with_repurchases = trial.query(tested, replace(request, include_seen=True))
            self.uses = list(_measure_uses(main, with_repurchases))
            self.days = main.days
            self.chances = _check_chances(main)

        trial = replace(trial, split=trial.protocol.restrict_for_accuracy(trial.split))
        compared = read_compared(trial, compare, {})
        measure = partial(measure_accuracy, trial, LIST_LENGTH, compared=compared)
        scores = measure(main_group_only=True)
        self.evaluation = scores[scores["group"] == scores["group"].iloc[0]]
        self.measures: list[Measure] = []
        self._add_measure(self.evaluation, "rmse", *_OF_RATINGS)
        self._add_measure(self.evaluation, "ndcg", *_OF_NEW_ITEMS)
        with suppress(CfgraphError):  # nobody may have come back
            if experiment.ratings.events is not None and trial.split.kind != "random":
                self._add_measure(measure(include_seen=True), "ndcg", *_OF_NEXT_ORDERS)

        engine = saved or Engine(_add_hidden_rows(tested.model, experiment))
        self.model = engine.model
        self.is_refreshed = not (saved or self.is_rated)  # and so it has no floors
        # A list of ratings takes a solve for its user, so fewer of them are looked at.
        lists = main.size_sample(_FEWEST_LISTS) if self.is_rated else _MOST_LISTS
        self.flaws = _find_flaws(engine, min(lists, _MOST_LISTS))
        request = replace(request, users=[], with_bound=True, because=True, in_words=True)
        query = about_rows(resolve(engine, request), self.model, _choose_example_users(self.model))
        self.examples = collect(recommendations(engine, query))
        self.unrated = engine.under_selection(request)

    def _add_measure(self, scores: pd.DataFrame, metric: str, claim: str, caption: str) -> None:
        rows = scores[scores["metric"] == metric]
        if len(rows):
            self.measures.append(Measure(rows, claim, caption))

    @property
    def is_unchecked(self) -> bool:
        """Whether the hidden rows do not follow the others, and so cannot judge a floor."""
        promised = self.audited.query("status != 'heuristic'")
        of_known = promised[promised["group"] == KNOWN]
        return not (self.is_rated or of_known.empty or of_known["gates"].any())


def find_row(frame: pd.DataFrame | None, **wanted: str) -> Any:
    found = [] if frame is None else frame.itertuples()
    return next(
        (row for row in found if all(getattr(row, k) == v for k, v in wanted.items())), None
    )


def _add_hidden_rows(tested: Model, experiment: Experiment) -> Model:
    if isinstance(tested.learned, Implicit):
        # Only lists are shown of it. Its floors were for the hidden days, and not the coming ones.
        without_floors = replace(tested, learned=replace(tested.learned, calibration=None))
        return refresh(without_floors, experiment.ratings)
    # The page gives this model's bound on unrated items, so it must be the one that `fit` makes.
    job = FitJob(experiment.configs[0], experiment.calibrate_on, chosen=chosen_by(tested))
    calibration = tested.learned.calibration
    if calibration is None or calibration.source != "refit":
        return fit(experiment.ratings, job, experiment.supplied)
    # Such a calibration only claims to be near the served graph, so it goes on as in an update.
    model = fit(
        experiment.ratings, replace(job, purpose=Purpose(intervals=False)), experiment.supplied
    )
    assert isinstance(model.learned, Explicit)
    refreshed = refresh_calibration(tested, calibration, model.learned.trained, model.ratings)
    return replace(model, learned=replace(model.learned, calibration=refreshed))


def _measure_uses(cases: ListReplay, with_repurchases: Query) -> Iterator[Use]:
    rules = SimpleRules(cases.split.train)
    for group, outcomes, *_ in cases.served:
        fold = group.fold
        if group.name == KNOWN:
            name = MAILING
        elif fold.task == NEXT:
            name = NEXT_CLICK
        elif fold.task == CART and group.gates:
            name = WIDGET
        else:
            continue
        # Whoever took nothing is a miss for every list, so they need no further lists.
        has_come = fold.truth.lengths > 0
        if not has_come.any():
            continue
        came = fold.where(has_come)
        use = _compare_use(name, came, outcomes.items[has_come], rules, cases.query)
        yield use._replace(lists=fold.size)
        if name == MAILING and came.repeats().any():
            lists = replay(cases.engine.ranker, came, with_repurchases).items
            use = _compare_use(REPURCHASES, came, lists, rules, with_repurchases)
            yield use._replace(lists=fold.size)


def _compare_use(name: str, fold: Fold, lists: Indices, rules: SimpleRules, query: Query) -> Use:
    prices = item_prices(rules.ratings)

    def find_hits(listed: Indices) -> Flags:
        return fold.hits(listed).sum(axis=1) > 0

    def count(listed: Indices) -> Tally:
        worth = np.nan if prices is None else np.nansum(prices[listed[fold.hits(listed)]])
        return Tally(int(find_hits(listed).sum()), float(worth))

    others = {
        rule: rules.lists(score, fold.task, fold.users, query.filter, query.request.n)
        for rule, score in rules.offered(fold.task, query.filter.include_seen).items()
    }
    best = max(others, key=lambda rule: find_hits(others[rule]).sum())
    _, error = clustered_mean(1.0 * find_hits(lists) - find_hits(others[best]), fold.owner)
    users = len(np.unique(fold.owner))
    return Use(name, fold.size, users, count(lists), best, count(others[best]), error * fold.size)


def _check_chances(cases: ListReplay) -> pd.DataFrame | None:
    if not (cases.served and cases.days >= _WHOLE_HORIZON * cases.engine.horizon):
        return None
    items, hits, chances, _ = cases.served[0].outcomes
    listed = pd.DataFrame({"chance": chances[items >= 0], "taken": hits[items >= 0]}).dropna()
    if len(listed) < _FEWEST_IN_A_GROUP * _CHANCE_GROUPS or not listed["taken"].any():
        return None
    groups = listed.groupby(
        pd.qcut(listed["chance"].rank(method="first"), _CHANCE_GROUPS), observed=True
    )
    return groups.mean().assign(error=groups["taken"].sem())


def _choose_example_users(model: Model) -> Indices:
    """A light, a typical and a heavy user."""
    lengths = model.users.histories.lengths
    open_ = np.flatnonzero((lengths > 0) & (lengths < len(model.catalogue)))
    by_length = open_[np.argsort(lengths[open_], kind="stable")]
    places = np.unique((np.array([0.1, 0.5, 0.9]) * len(by_length)).astype(int))
    return by_length[places[: len(by_length)]]


def _find_flaws(engine: Engine, sample: int) -> Flaws:
    catalogue = engine.model.catalogue
    users = np.flatnonzero(engine.model.users.histories.lengths)
    batch = engine.model.users.batch(users[:: len(users) // sample + 1])
    lists = engine.top_items(Query(batch, Request(n=LIST_LENGTH), engine.default_filter))
    texts = catalogue.ids.texts
    words = [set(_WORD.findall(catalogue.titles.get(text, "").lower())) for text in texts]
    in_titles = Counter(word for own in words for word in own)
    everywhere = {word for word, count in in_titles.items() if count > _COMMON_WORD * len(texts)}
    repeated: Counter[str] = Counter()
    for own in lists:
        counts = Counter(
            word for item in own[own >= 0] for word in sorted(words[item] - everywhere)
        )
        repeated.update(word for word, count in counts.most_common(1) if count >= LIST_LENGTH / 2)
    counts_by_item = np.bincount(lists[lists >= 0], minlength=len(texts))
    commonest = texts[counts_by_item.argmax()]
    return Flaws(
        repeated.total() / len(lists),
        max(repeated, key=repeated.__getitem__, default=""),
        catalogue.titles.get(commonest, commonest),
        float(counts_by_item.max() / len(lists)),
    )
