"""What the proved bounds need to know of all the users of one call together."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from cfgraph.base.arrays import Indices, slices
from cfgraph.base.threads import once, parallel
from cfgraph.bounds.bound import Bound
from cfgraph.bounds.proved import premises
from cfgraph.bounds.proved.draw import choose_tested, refute_draw
from cfgraph.bounds.proved.population import KINDS, Member, PopulationBounds
from cfgraph.bounds.proved.proved import ProvedBounds, is_wanted
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.users import UserBatch
from cfgraph.learners.predict.user import Predictors, UserPredictor

_USERS_PER_JOB = 8  # each takes many refits, so small jobs keep the threads evenly busy


@dataclass(frozen=True, eq=False)
class Call:
    """Nothing is computed until a bound asks for it."""

    predictors: Predictors
    proved: ProvedBounds
    users: UserBatch
    filter: ItemFilter

    def faults(self, is_known: bool) -> list[str]:
        """Why no bound of this call is a proof, for a user whom the model knows or does not."""
        if self.filter.is_picked:
            return [premises.PICKED]
        if is_known and self._training_refutation:
            return [premises.no_random_draw("the model's users", self._training_refutation)]
        how = self._own_refutation
        if how:
            whose = "this user" if self.users.size == 1 else "the users of this call"
            return [premises.no_random_draw(whose, how)]
        return []

    def population(self, kinds: Collection[str] | None, delta: float) -> list[Bound]:
        if self.users.size < 2 or not any(is_wanted(name, kinds) for name in KINDS):
            return []
        served = self.predictors.trained
        faults = self.faults(is_known=bool((self.users.rows >= 0).any()))
        bounds = PopulationBounds(served, self.proved.references, kinds, faults)

        def members(span: slice) -> list[Member | None]:
            users = self.predictors.each(self.users.part(span), self.filter.candidates)
            return list(map(bounds.member, users, self.users.keys[span]))

        jobs = list(slices(self.users.size, _USERS_PER_JOB))
        is_threaded = served.gains_from_threads(self.users.histories.lengths)
        parts = parallel(members, jobs, "Refitting", is_threaded)
        return list(bounds.bounds([member for part in parts for member in part if member], delta))

    @property
    def _seed(self) -> int:
        return self.predictors.trained.graph.config.seed

    @once
    def _own_refutation(self) -> str | None:
        histories = self.users.histories
        users = (
            self.predictors.of(
                int(self.users.rows[at]),
                histories.history(at),
                self.filter.candidates(self.users.keys[at]),
            )
            for at in choose_tested(histories.lengths, self._seed)
        )
        return refute_draw(users, self.proved.references)

    @once
    def _training_refutation(self) -> str | None:
        """One history is too short to tell, but the model's users all came the same way."""
        references = self.proved.references
        how = self.proved.memo.get("draw", lambda: refute_draw(self._training(None), references))
        candidates = self.filter.allow
        if how and isinstance(candidates, np.ndarray):  # they may be a uniform draw from those
            return refute_draw(self._training(candidates), references)
        return how

    def _training(self, candidates: Indices | None) -> Iterator[UserPredictor]:
        histories = self.predictors.in_graph
        for row in choose_tested(histories.lengths, self._seed).tolist():
            history = histories.history(row)
            if candidates is not None:
                history = history.take(np.isin(history.items, candidates))
            yield self.predictors.of(row, history, candidates)
