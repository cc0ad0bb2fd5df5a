"""Calibrating a learner of ratings: on training users, on held-out users, or on a file."""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from cfgraph.base.arrays import Flags, stream
from cfgraph.base.errors import CfgraphError, counted
from cfgraph.base.memo import Memo
from cfgraph.base.notices import notice
from cfgraph.bounds.calibrated.calibration import Calibration
from cfgraph.bounds.calibrated.holdout import MOST_USERS, HoldoutUser, holdout, in_order
from cfgraph.bounds.calibrated.rules import LATER, LATEST_SHARES, Rules
from cfgraph.data.cases import extended_items
from cfgraph.data.histories import Histories, holds
from cfgraph.data.ratings import Ratings
from cfgraph.learners.predict.choice import ChoiceTerm
from cfgraph.learners.predict.choice_training import ChoiceExamples
from cfgraph.learners.predict.leave_out import LeaveUserOut, graph_like, user_hash
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.predict.user import left_out
from cfgraph.model.fit import calibration_users as choose
from cfgraph.model.fit.affinity import affinity_like
from cfgraph.model.fit.episodes import Episodes, Source, hidden_errors, replayed_lists
from cfgraph.ranking.backtest.splits import latest_period

_HELD_OUT = 0.2
_DRAWN = 1000  # users, at random
_QUOTA = 300  # users in each band


def held_out_users(ratings: Ratings, seed: int) -> Flags:
    share = min(_HELD_OUT, MOST_USERS / len(ratings.users))
    held = user_hash(ratings.users.texts, seed, "held out") < share
    return held & (~held & ratings.has_entries).any()


def _without_user(trained: TrainedLearner) -> Source:
    held = Histories.of(trained.graph.rows.ratings)
    return lambda row: (trained, left_out(held, row))


@dataclass(frozen=True, eq=False)
class Calibrator:
    served: TrainedLearner
    affinity: TrainedLearner | None  # None for a model that will not be asked for lists
    others: LeaveUserOut
    examples: ChoiceExamples | None  # of the served choice term
    is_fast: bool
    _memo: Memo = field(default_factory=Memo, init=False)

    @property
    def _seed(self) -> int:
        return self.served.graph.config.seed

    @property
    def _choice(self) -> float:
        return self.served.learner.settings.choice

    def _fewer(self, count: int) -> int:
        """A learner that solves on the whole graph for every episode gets fewer of them."""
        return count if self.served.offers("variance") and not self.is_fast else count // 3

    def on_training_users(self) -> Calibration:
        """Each is served as a known user, by a model without their hidden ratings."""
        sample, others = self.others.sample, self.others
        lengths, drawn = Histories.of(sample).lengths, self._fewer(_DRAWN)
        rows = choose.filling_bands(others.users(len(lengths)), lengths, drawn, self._fewer(_QUOTA))
        users = [holdout(sample, row, self._seed) for row in rows.tolist()]
        rules = Rules.of(choose.has_sequence(sample))

        cut = self._leaving_out(None)

        errors = [
            Episodes(users, self._without_hidden(users), drawn),
            Episodes(self._cut(users, rules), cut),
        ]
        lists = []
        if self.affinity is not None:
            users = list(map(choose.for_lists, users))
            affinity = self._affinity_on(choose.without_hidden(sample, users))
            lists = [
                Episodes(self._with_shorter(users), self._without_hidden(users), affinity=affinity)
            ]
        return self._calibration("refit", rules, errors, lists)

    def _without_hidden(self, users: list[HoldoutUser]) -> Source:
        """Whatever cannot leave a user out has seen their history, as it has when they are served.

        The other users keep their hidden ratings where they can, or the newest items would lose
        most of their raters.
        """
        graph, shown = self.others.graph, choose.without_hidden(self.others.sample, users)
        if self.others.uses_folds:
            return self._trained_on(shown)
        if graph.moments.centring.is_raw:
            return self._leaving_out(None)
        centring = graph_like(graph, shown).moments.centring
        graph = graph_like(graph, self.others.sample, centring)
        return self._leaving_out(TrainedLearner.of(graph, self.served.learner))

    def _leaving_out(self, on: TrainedLearner | None) -> Source:
        others = self.others

        @cache
        def without(fold: int) -> TrainedLearner:
            trained = on or others.trained(self.served.learner, fold if others.uses_folds else None)
            return replace(trained, choice=self._choice_without(fold))

        return lambda row: (without(int(others.folds[row])), others.held(row))

    def _choice_without(self, fold: int) -> ChoiceTerm | None:
        if (examples := self.examples) is None:
            return None
        return self._memo.get(
            fold, lambda: examples.without_users(self._choice, self.others.folds == fold)
        )

    def on_held_out(self, ratings: Ratings, held: Flags) -> Calibration:
        rows = stream(self._seed, "users").permutation(np.flatnonzero(held & ratings.has_entries))
        users = [holdout(ratings, row, self._seed) for row in rows.tolist()]
        return self._by_served_model("held out", Rules.of(choose.has_sequence(ratings)), users)

    def on_file(self, further: Ratings) -> Calibration:
        """Known users are predicted from their training ratings; new ones from the file's first."""
        graph, seed = self.served.graph, self._seed
        ratings = graph.rows.ratings
        rows, further = ratings.users.find(further.users.texts), _new_ratings(ratings, further)
        usable = further.has_entries & (
            (rows < 0) | ratings.has_entries[rows] | graph.rows.is_whole
        )
        users = [
            holdout(further, at, seed)._replace(row=-1 - at)
            if rows[at] < 0
            else HoldoutUser(
                int(rows[at]),
                in_order(ratings, rows[at], seed),
                in_order(further, at, seed + 1),
                is_whole=True,
            )
            for at in stream(seed, "users")
            .permutation(np.flatnonzero(usable))[:MOST_USERS]
            .tolist()
        ]
        users = [_within_catalogue(each, graph.size) for each in users]
        return self._by_served_model("file", Rules.of(choose.has_sequence(further)), users)

    def _by_served_model(self, source: str, rules: Rules, users: list[HoldoutUser]) -> Calibration:
        predictor = _without_user(self.served)
        errors = [
            Episodes(users, predictor, len(users)),
            Episodes(self._cut(users, rules), predictor),
        ]
        lists = Episodes(
            self._with_shorter(list(map(choose.for_lists, users))),
            predictor,
            affinity=self.affinity,
        )
        return self._calibration(source, rules, errors, [] if self.affinity is None else [lists])

    def _cut(self, users: list[HoldoutUser], rules: Rules) -> list[HoldoutUser]:
        """For the short bands and the thin ones; for all, if new users are served differently."""
        lengths = [each.length for each in users]
        counts = np.bincount(rules.band_of(lengths), minlength=len(rules.bands))
        bands = [
            band
            for band, shortest in enumerate(rules.bands)
            if shortest < rules.long or counts[band] < rules.enough or self.others.uses_folds
        ]
        return choose.cut_short(users, bands, rules, self._fewer(_QUOTA))

    def _with_shorter(self, users: list[HoldoutUser]) -> list[HoldoutUser]:
        return choose.with_shorter_lists(users, self._fewer(_QUOTA + _QUOTA // 2))

    def _calibration(
        self, source: str, rules: Rules, errors: list[Episodes], lists: list[Episodes]
    ) -> Calibration:
        """A file says itself what is to be like it. Otherwise dates add the latest period."""
        for at, share in enumerate(LATEST_SHARES if source != "file" else ()):
            if (split := latest_period(self.others.sample, share)) is None:
                continue
            drawn, earlier = self._fewer(_DRAWN // 2), self._trained_on(split.train)
            users = choose.later_users(split, self._seed, drawn, LATER + 2 * at)
            errors = [*errors, Episodes(users, earlier, drawn)]
            if lists:
                users, affinity = list(map(choose.for_lists, users)), self._affinity_on(split.train)
                lists = [*lists, Episodes(users, earlier, affinity=affinity)]
        return Calibration(
            scale=self.served.graph.scale,
            rules=rules,
            source=source,
            errors=hidden_errors(errors, self.served, rules),
            lists=replayed_lists(lists, self.served, rules) if lists else None,
        )

    def _trained_on(self, ratings: Ratings) -> Source:
        trained = TrainedLearner.of(graph_like(self.served.graph, ratings), self.served.learner)
        choice = None if self.examples is None else self.examples.within(self._choice, ratings)
        return _without_user(replace(trained, choice=choice))

    def _affinity_on(self, ratings: Ratings) -> TrainedLearner:
        assert self.affinity is not None
        return affinity_like(self.affinity, ratings)


def _new_ratings(ratings: Ratings, further: Ratings) -> Ratings:
    """The file's ratings that the training rows lack. Unknown items follow the known ones."""
    given, rows = len(further), ratings.users.find(further.users.texts)
    every, items = extended_items(ratings.items, further.items)
    further = further.renumbered(further.users, np.arange(len(rows)), every, items)
    pairs = further.pairs()
    further = further.with_pairs(~holds(Histories.of(ratings), rows[pairs.user], pairs.item))
    if not (further.matrix.indices < len(ratings.items)).any():
        raise CfgraphError(
            "The calibration file has no rating of a known item that the training rows lack. "
            "Calibrate on ratings that were kept out of training."
        )
    if len(further) < given:
        skipped = counted(given - len(further), "rating")
        notice(f"Calibration skips {skipped} of the file, which the training rows hold.")
    return further if ratings.times is not None else replace(further, times=None)


def _within_catalogue(user: HoldoutUser, size: int) -> HoldoutUser:
    """As when serving: an unknown item is dropped from a history, and can be asked about as -1."""
    hidden = user.hidden._replace(items=np.where(user.hidden.items < size, user.hidden.items, -1))
    return user._replace(history=user.history.take(user.history.items < size), hidden=hidden)
