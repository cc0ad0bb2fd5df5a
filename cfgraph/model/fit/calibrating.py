"""Calibrating a learner of ratings: on training users, on held-out users, or on a file."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from cfgraph.base.arrays import Flags, stream
from cfgraph.base.checkpoints import supervised_by
from cfgraph.base.errors import CfgraphError, counted
from cfgraph.base.memo import Memo
from cfgraph.base.notices import muted, notice
from cfgraph.bounds.calibrated.calibration import Calibration
from cfgraph.bounds.calibrated.holdout import MOST_USERS, HoldoutUser, holdout, in_order
from cfgraph.bounds.calibrated.list_record import ListRecord
from cfgraph.bounds.calibrated.rules import LATER, LATEST_SHARES, Rules
from cfgraph.data.histories import Histories, holds
from cfgraph.data.ids import extended_items
from cfgraph.data.ratings import Ratings
from cfgraph.learners.predict.choice_training import ChoiceExamples
from cfgraph.learners.predict.leave_out import LeaveUserOut, graph_like, user_hash
from cfgraph.learners.predict.trained import ChoiceTerm, TrainedLearner
from cfgraph.learners.predict.user import left_out
from cfgraph.model.fit import calibration_cases as choose
from cfgraph.model.fit.affinity import affinity_like
from cfgraph.model.fit.calibration_cases import Cases, Source, record_errors, record_lists
from cfgraph.model.model import Explicit, FitConfig
from cfgraph.ranking.backtest.splits import latest_period

_HELD_OUT = 0.2  # of the users
_DRAWN = 1000  # users, at random
_QUOTA = 300  # users in each band


def held_out_users(ratings: Ratings, seed: int) -> Flags:
    share = min(_HELD_OUT, MOST_USERS / len(ratings.users))
    held = user_hash(ratings.users.texts, seed, "held out") < share
    return held & (~held & ratings.has_entries).any()


def list_record(learned: Explicit, ratings: Ratings, config: FitConfig) -> ListRecord | None:
    """What `max_risk` rests on. The model's own users are replayed when it is first asked for."""
    calibration = learned.calibration
    if calibration is None:
        return None
    if calibration.lists is not None or calibration.is_from_file:
        return calibration.lists

    def replay() -> ListRecord:
        calibrator = Calibrator.for_served(learned.trained, config.is_fast)
        return calibrator.replay_lists(calibration, ratings, learned.affinity)

    # A request that is given up must not take the work with it, or none might ever finish.
    with supervised_by(lambda: None), muted():
        return learned.memo.get("lists", replay)


def _without_user(trained: TrainedLearner) -> Source:
    held = Histories.of(trained.graph.rows.ratings)
    return lambda row: (trained, left_out(held, row))


@dataclass(frozen=True, eq=False)
class Calibrator:
    served: TrainedLearner
    others: LeaveUserOut
    examples: ChoiceExamples | None  # of the served choice term
    is_fast: bool
    _memo: Memo = field(default_factory=Memo, init=False)

    @classmethod
    def for_served(cls, served: TrainedLearner, is_fast: bool) -> "Calibrator":
        """After the fit, whose scaffolding is gone."""
        others = LeaveUserOut(replace(served, choice=None))
        examples = None
        if served.choice is not None:
            examples = ChoiceExamples.of(others.start, others.sample)
        return cls(served, others, examples, is_fast)

    @property
    def _seed(self) -> int:
        return self.served.graph.config.seed

    @property
    def _choice(self) -> float:
        return self.served.learner.settings.choice

    def _fewer(self, count: int) -> int:
        """A learner that solves on the whole graph for every case gets fewer of them."""
        return count if self.served.offers("variance") and not self.is_fast else count // 3

    def on_training_users(self) -> Calibration:
        """Each is served as a known user, by a model without their hidden ratings."""
        users = self._training_users()
        own = Cases(users, self._without_hidden(users), self._fewer(_DRAWN))
        return self._calibrate("refit", self.others.sample, own, self._leaving_out(None))

    def on_held_out(self, ratings: Ratings) -> Calibration:
        own = self._as_served(self._held_out_users(ratings))
        return self._calibrate("held out", ratings, own, own.source)

    def on_file(self, further: Ratings, affinity: TrainedLearner | None) -> Calibration:
        """The file is not kept, so its lists are replayed at once, given an `affinity`."""
        further = _new_ratings(self.served.graph.rows.ratings, further)
        own = self._as_served(self._users_of_file(further))
        calibration = self._calibrate("file", further, own, own.source)
        if affinity is None:
            return calibration
        return replace(calibration, lists=self.replay_lists(calibration, further, affinity))

    def _calibrate(self, source: str, ratings: Ratings, own: Cases, shorter: Source) -> Calibration:
        """`shorter` serves the same users' histories when they are cut short.

        That is for the short bands and the thin ones; for all, if new users are served differently.
        """
        rules = Rules.of(choose.has_sequence(ratings))
        lengths = [each.length for each in own.users]
        counts = np.bincount(rules.band_of(lengths), minlength=len(rules.bands))
        bands = [
            band
            for band, shortest in enumerate(rules.bands)
            if shortest < rules.long or counts[band] < rules.enough or self.others.uses_folds
        ]
        cut = Cases(choose.cut_short(own.users, bands, rules, self._fewer(_QUOTA)), shorter)
        errors = record_errors([own, cut, *self._latest_periods(source, None)], self.served, rules)
        scale = self.served.graph.scale
        return Calibration(scale=scale, rules=rules, source=source, errors=errors, lists=None)

    def replay_lists(
        self, calibration: Calibration, ratings: Ratings, affinity: TrainedLearner
    ) -> ListRecord:
        """For the users of a calibration on these ratings."""
        latest = self._latest_periods(calibration.source, affinity)
        if calibration.is_from_file or calibration.source == "held out":
            find = self._users_of_file if calibration.is_from_file else self._held_out_users
            users = list(map(choose.for_lists, find(ratings)))
            source = _without_user(self.served)
        else:
            users = list(map(choose.for_lists, self._training_users()))
            source = self._without_hidden(users)
            affinity = affinity_like(affinity, choose.without_hidden(self.others.sample, users))
        users = choose.with_shorter_lists(users, self._fewer(_QUOTA + _QUOTA // 2))
        own = Cases(users, source, affinity=affinity)
        return record_lists([own, *latest], self.served, calibration.rules)

    def _training_users(self) -> list[HoldoutUser]:
        sample = self.others.sample
        lengths = Histories.of(sample).lengths
        rows = self.others.users(len(lengths))
        rows = choose.filling_bands(rows, lengths, self._fewer(_DRAWN), self._fewer(_QUOTA))
        return [holdout(sample, row, self._seed) for row in rows.tolist()]

    def _without_hidden(self, users: list[HoldoutUser]) -> Source:
        """Whatever cannot leave a user out has seen their history, as it has when they are served.

        The other users keep their hidden ratings where they can, or the newest items would lose
        most of their raters.
        """
        graph = self.others.graph
        shown = choose.without_hidden(self.others.sample, users)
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
        examples = self.examples
        if examples is None:
            return None
        return self._memo.get(
            fold, lambda: examples.without_users(self._choice, self.others.folds == fold)
        )

    def _held_out_users(self, ratings: Ratings) -> list[HoldoutUser]:
        rows = np.flatnonzero(held_out_users(ratings, self._seed) & ratings.has_entries)
        rows = stream(self._seed, "users").permutation(rows)
        return [holdout(ratings, row, self._seed) for row in rows.tolist()]

    def _users_of_file(self, further: Ratings) -> list[HoldoutUser]:
        """Known users are predicted from their training ratings; new ones from the file's first."""
        graph = self.served.graph
        ratings = graph.rows.ratings
        rows = ratings.users.find(further.users.texts)
        is_at_hand = (rows < 0) | ratings.has_entries[rows] | graph.rows.is_whole
        places = np.flatnonzero(further.has_entries & is_at_hand)
        users = []
        for at in stream(self._seed, "users").permutation(places)[:MOST_USERS].tolist():
            row = int(rows[at])
            if row < 0:
                user = holdout(further, at, self._seed)._replace(row=-1 - at)
            else:
                history = in_order(ratings, row, self._seed)
                hidden = in_order(further, at, self._seed + 1)
                user = HoldoutUser(row, history, hidden, is_whole=True)
            users.append(_within_catalogue(user, graph.size))
        return users

    def _as_served(self, users: list[HoldoutUser]) -> Cases:
        """For users whose hidden ratings the served model has not seen."""
        return Cases(users, _without_user(self.served), len(users))

    def _latest_periods(self, source: str, affinity: TrainedLearner | None) -> Iterator[Cases]:
        """With dates: who rated lately, on a graph of the time before. Lists need an `affinity`."""
        if source == "file":  # it says itself what is to be like it
            return
        drawn = self._fewer(_DRAWN // 2)
        for at, share in enumerate(LATEST_SHARES):
            split = latest_period(self.others.sample, share)
            if split is None:
                continue
            users = choose.later_users(split, self._seed, drawn, LATER + 2 * at)
            earlier = self._trained_on(split.train)
            if affinity is None:
                yield Cases(users, earlier, drawn)
            else:
                users = list(map(choose.for_lists, users))
                yield Cases(users, earlier, affinity=affinity_like(affinity, split.train))

    def _trained_on(self, ratings: Ratings) -> Source:
        trained = TrainedLearner.of(graph_like(self.served.graph, ratings), self.served.learner)
        choice = None if self.examples is None else self.examples.within(self._choice, ratings)
        return _without_user(replace(trained, choice=choice))


def _new_ratings(ratings: Ratings, further: Ratings) -> Ratings:
    """The file's ratings that the training rows lack. Unknown items follow the known ones."""
    given = len(further)
    rows = ratings.users.find(further.users.texts)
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
