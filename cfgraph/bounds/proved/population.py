"""The stability and Rademacher bounds on the error averaged over the users of one call.

They need a graph and settings that depend on none of those users at once. So the users are split
into groups that share δ: those who are new to the graph, and each fold of those who are in it.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices, slices, stream
from cfgraph.base.errors import PluginError, counted
from cfgraph.base.threads import once, parallel
from cfgraph.bounds import wording
from cfgraph.bounds.bound import Bound, Value
from cfgraph.bounds.formulas.customers import Customer, complexities, customers_bound
from cfgraph.bounds.formulas.losses import (
    METRICS,
    from_distance,
    loss_range,
    to_metric,
    worst_losses,
)
from cfgraph.bounds.formulas.stability import Gap, HeldOut, held_out_limit, served_error
from cfgraph.bounds.proved import premises
from cfgraph.bounds.proved.references import Reference, References, Refitter, can_fold, fold_of_user
from cfgraph.bounds.proved.transductive import Evidence, ProvedBounds, is_wanted
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.scale import Scale
from cfgraph.data.users import UserBatch
from cfgraph.learners.predict.trained import TrainedLearner, copied
from cfgraph.learners.predict.user import Predictors, UserPredictor
from cfgraph.plugin import Kernel, Task

KINDS = ("stability", "rademacher")
_UNFOLDED = -1  # the group that is measured on the served graph
_SEEN = "the graph saw this user's ratings, and cannot be rebuilt without them here"
# A smoother member pays less for its complexity, and more for its distance from what is served.
_RIDGE_MULTIPLES = 2.0 ** np.arange(10)
_PRODUCTS = 6  # with the kernel. Heavy ridges converge in a few, and any α is valid
_MOST_TESTED = 500  # a lean that so many do not show is too slight to matter to a bound
_USERS_PER_JOB = 8  # each takes many refits, so small jobs keep the threads evenly busy


class _Turns(NamedTuple):
    """What holding out one rating at a time showed of one user, in one metric."""

    held_out: HeldOut
    gap: Gap
    training_loss: float


class Member(NamedTuple):
    """One user's part in the bounds. The mappings go by metric."""

    group: int
    worst: dict[str, float]  # the mean loss on U that the scale allows
    uncovered: dict[str, float]  # the part of that which falls on items outside the evidence
    faults: list[str]
    has_candidates: bool
    turns: dict[str, _Turns] | None = None
    customer: Customer | None = None


@dataclass(frozen=True, eq=False)
class PopulationBounds:
    served: TrainedLearner
    references: References
    kinds: Collection[str] | None
    faults: Sequence[str] = ()  # what is known of the whole call

    def member(self, user: UserPredictor, key: str) -> Member | None:
        """None for a user without a rated or without an unrated item, who is left out."""
        evidence = Evidence(user)
        scale = evidence.scale
        if not (all(evidence.sizes) and scale.width):
            return None
        group, reference, faults = self._group_of(user)
        faults += premises.find_faults(user, reference.view)
        if not (faults or self.faults):
            faults = premises.own_draw_faults(user, self.references)

        # An item that only this user's fold rated is in X because of the fold's own draws. So the
        # evidence leaves it out, and as an unrated item it is charged its worst loss.
        is_known = reference.view._in_catalogue
        is_covered = is_known[evidence.unrated]
        task = user.task.keeping(is_known[user.task.rated])
        if not (len(task.rated) and is_covered.any()):
            is_covered = np.zeros(len(is_covered), bool)
        worst = {metric: worst_losses(metric, evidence.on_unrated, scale) for metric in METRICS}
        member = Member(
            group=group,
            worst={metric: float(worst[metric].mean()) for metric in METRICS},
            uncovered={m: float(worst[m][~is_covered].sum()) / len(is_covered) for m in METRICS},
            faults=faults,
            has_candidates=user.candidates is not None,
        )
        if not is_covered.any():
            return member

        task = replace(task, universe=task.items[is_known[task.items]])
        refitter = Refitter(reference, task, evidence.unrated[is_covered], key)
        served = evidence.on_unrated[is_covered]
        if is_wanted("stability", self.kinds):
            splits = refitter.turns()
            turns = {
                metric: _Turns(
                    HeldOut(splits.held_out_losses(metric), 1 / len(served)),
                    splits.gap(metric, served),
                    evidence.training_loss(metric),
                )
                for metric in METRICS
            }
            member = member._replace(turns=turns)
        if is_wanted("rademacher", self.kinds):
            member = member._replace(customer=measure_customer(refitter, served))
        return member

    def _group_of(self, user: UserPredictor) -> tuple[int, Reference, list[str]]:
        view = user.task.graph
        # Where a premise has failed already, five more graphs would buy nothing.
        if view._user is None or self.faults:
            return _UNFOLDED, Reference(self.served, view), []
        if not can_fold(self.served.graph):
            return _UNFOLDED, Reference(self.served, view), [_SEEN]
        fold = fold_of_user(view._user, self.served.graph)
        return fold, self.references.without_fold(fold, self.served), []

    def bounds(self, members: Sequence[Member], delta: float) -> Iterator[Bound]:
        """None for one user, who has bounds of their own. `m` and `u` are left to the caller."""
        if len(members) < 2:
            return
        if any(member.turns for member in members):
            for metric in METRICS:
                yield self._row("stability", metric, members, delta)
        if any(member.customer for member in members):
            yield self._row("rademacher", "mae", members, delta)

    def _row(self, name: str, metric: str, members: Sequence[Member], delta: float) -> Bound:
        """Each group's limit at its share of δ, weighted by its users, plus what none covers."""
        scale = self.served.graph.scale
        count = len(members)
        groups: dict[int, list[Member]] = defaultdict(list)
        mean_loss = 0.0
        for member in members:
            if member.turns if name == "stability" else member.customer:
                groups[member.group].append(member)
                mean_loss += member.uncovered[metric] / count
            else:
                mean_loss += member.worst[metric] / count
        shares = len({member.group for member in members})
        complexity = 0.0
        for group in groups.values():
            if name == "stability":
                limit = _stability(metric, group, scale, delta / shares)
            else:
                customers = [member.customer for member in group if member.customer]
                limit = customers_bound(customers, scale.width, delta / shares)
            mean_loss += from_distance(metric, limit.value) * len(group) / count
            complexity += limit.complexity * len(group) / count
        value = to_metric(metric, mean_loss)

        own_faults = dict.fromkeys(fault for member in members for fault in member.faults)
        faults = [_of_several(fault) for fault in (*self.faults, *own_faults)]
        pool = _of_several(premises.describe_pool(members[0].has_candidates))
        users = counted(count, "user")
        needs = (
            f"each of these {users} rated a random draw from {pool}, independently of the others; "
            f"the graph and settings do not depend on their ratings; {premises.on_the_scale(scale)}"
        )
        if shares > 1:
            needs += f"; δ is shared over {shares} folds of users"
        status, trust = premises.trust_in(self.served)
        worst = to_metric(metric, float(np.mean([member.worst[metric] for member in members])))
        bound = Value(metric, value, complexity).as_bound(name, "population", status, delta, worst)
        bound = wording.judge_premises(bound, needs + trust, faults)
        error = wording.predicted(metric, value, "their unrated items")
        claim = (
            f"if these {users} each rated a random draw from {pool}, then with "
            f"{wording.confidence(delta)} confidence {error}"
        )
        return wording.in_words(bound, claim, faults, [wording.NOT_EACH_USER])


def _of_several(text: str) -> str:
    return text.replace("this user", "a user")


def _stability(metric: str, group: Sequence[Member], scale: Scale, delta: float) -> Value:
    turns = [member.turns[metric] for member in group if member.turns]
    held_out = [own.held_out for own in turns]
    limit = held_out_limit(metric, held_out, 1, loss_range(metric, scale), delta)
    gap = Gap(*np.mean([own.gap for own in turns], axis=0))
    stability = np.mean([own.held_out.losses.mean() - own.training_loss for own in turns])
    return Value(metric, served_error(metric, limit, gap), float(stability))


def measure_customer(refitter: Refitter, served: Floats) -> Customer | None:
    """The prior, and ridge regression at several multiples of the ridge. None without a kernel."""
    learner = refitter.trained.learner
    task = refitter.task
    m = len(task.rated)
    with learner.blamed("running kernel_and_ridge()"):
        declared = learner.kernel_and_ridge(copied(task), refitter.trained.state)
        if declared is None:
            return None
        kernel, ridge = declared
        diagonal = np.asarray(kernel.diagonal(task.targets.copy()), float)
        basis, images = _krylov_basis(kernel, copied(task))
        small = basis @ images[:, :m].T
        is_valid = np.isfinite(images).all() and np.isfinite(diagonal).all()
        is_valid = is_valid and diagonal.shape == task.targets.shape and diagonal.min() >= 0
        is_valid = is_valid and 0 < ridge < np.inf
    if not is_valid:
        raise PluginError(
            f"The learner '{learner.name}' must return a finite, positive semi-definite kernel and "
            "a positive ridge from kernel_and_ridge()."
        )

    # α = coefficients @ basis solves (K + ridge . I) α = residuals within the basis's span.
    values, vectors = np.linalg.eigh(small)
    pull = (basis @ task.residuals) @ vectors
    coefficients = (pull / (values.clip(0) + ridge * _RIDGE_MULTIPLES[:, None])) @ vectors.T
    coefficients = np.vstack([coefficients, np.zeros(len(basis))])
    shifts = coefficients @ images
    squared_norms = np.einsum("ij,ij->i", coefficients @ basis, shifts[:, :m])
    members = refitter.scale.clip(refitter.prior + shifts)
    return Customer(
        prior_losses=np.abs(task.residuals),
        prior_ceiling=float(refitter.scale.farthest(refitter.prior).max()),
        unrated=len(served),
        training_losses=np.abs(members[:, :m] - task.ratings).mean(axis=1),
        complexities=complexities(squared_norms, diagonal, m),
        distances=np.abs(members[:, m:] - served).mean(axis=1),
    )


def _krylov_basis(kernel: Kernel, task: Task) -> tuple[Floats, Floats]:
    """Orthonormal rows that span t, Kt, K²t … on S, and K times each of them on all the targets.

    One such basis serves every ridge, and needs no m × m block of the kernel (Lanczos).
    """
    m = len(task.rated)
    basis = np.zeros((0, m))
    direction = task.residuals
    for _ in range(min(m, _PRODUCTS)):
        rest = direction - (basis @ direction) @ basis
        length = np.linalg.norm(rest)
        if not length > 1e-6 * np.linalg.norm(direction):
            break
        basis = np.vstack([basis, rest / length])
        direction = kernel.apply(task.rated, basis[-1].copy(), task.rated)
    return basis, kernel.apply_each(task.rated, basis.copy(), task.targets)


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

    @once
    def _own_refutation(self) -> str | None:
        users = self.users
        return self._refute(
            users.histories.lengths,
            lambda at: self.predictors.of(
                int(users.rows[at]),
                users.histories.history(at),
                self.filter.candidates(users.keys[at]),
            ),
        )

    @once
    def _training_refutation(self) -> str | None:
        """One history is too short to tell, but the model's users all came the same way."""
        how = self.proved.memo.get("draw", lambda: self._refute_training(None))
        candidates = self.filter.allow
        if how and isinstance(candidates, np.ndarray):  # they may be a uniform draw from those
            return self._refute_training(candidates)
        return how

    def _refute_training(self, candidates: Indices | None) -> str | None:
        histories = self.predictors.in_graph

        def predictor(row: int) -> UserPredictor:
            history = histories.history(row)
            if candidates is not None:
                history = history.take(np.isin(history.items, candidates))
            return self.predictors.of(row, history, candidates)

        return self._refute(histories.lengths, predictor)

    def _refute(self, lengths: Indices, predictor: Callable[[int], UserPredictor]) -> str | None:
        """Users with histories of these lengths are tested in a random order."""
        random = stream(self.predictors.trained.graph.config.seed, "tested draws")
        tested = random.permutation(np.flatnonzero(lengths))[:_MOST_TESTED].tolist()
        return premises.refute_draw(map(predictor, tested), self.proved.references)
