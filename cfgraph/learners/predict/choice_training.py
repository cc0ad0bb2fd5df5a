"""Learning the choice term: each item's raters' errors, regressed on what else they rated."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Flags, Floats, Indices, compact, slices, stream, with_values
from cfgraph.base.compiled import compiled
from cfgraph.base.threads import beside, parallel
from cfgraph.data.histories import Histories, holds
from cfgraph.data.ratings import Ratings
from cfgraph.graph.cooccurrence.spectrum import leading_spectrum
from cfgraph.graph.rows import Shard, ShardSet
from cfgraph.learners.predict.leave_out import graph_like
from cfgraph.learners.predict.search import is_significant
from cfgraph.learners.predict.trained import ChoiceTerm, TrainedLearner, dot
from cfgraph.learners.predict.user import Predictors

WEIGHTS = (0.0125, 0.05, 0.2)
_DIRECTIONS = 32
_POWER = 0.25  # of an item's raters, which its column is divided by
_PIECE = 250  # ratings: a longer history is solved in pieces, at a linear cost
_HIDDEN = 0.12  # of the ratings
_STEPS = 20  # of conjugate gradients, at most


@dataclass(frozen=True, eq=False)
class ChoiceExamples:
    """An example is a rating: its leave-one-out error, and the embedding of the user's others."""

    ratings: Ratings
    errors: csr_array  # items × users
    basis: Floats
    sums: Floats  # users × directions: the rows of each user's items, added up
    is_hidden: Flags  # by entry of `errors`: no other error has seen this rating

    @classmethod
    def of(
        cls, trained: TrainedLearner, ratings: Ratings, skipped: Flags | None = None
    ) -> "ChoiceExamples | None":
        """None where the learner gives no such errors. `skipped` users are only in the graph.

        Two raters' errors on an item pull against each other, since each is in the other's graph.
        So some ratings are kept out of the graph, to choose the weight on.
        """
        seed = trained.graph.config.seed
        size = trained.graph.size
        hidden = stream(seed, "choice").random(len(ratings)) < _HIDDEN
        if hidden.all():
            return None
        trained = TrainedLearner.of(
            graph_like(trained.graph, ratings.with_pairs(~hidden)), trained.learner
        )
        if skipped is not None:
            hidden = hidden[~skipped[ratings.pairs().user]]
            ratings = ratings.without_users(skipped)
        found = _errors(trained, ratings.with_pairs(~hidden), ratings.with_pairs(hidden))
        if found is None:
            return None
        errors = np.empty(len(ratings))
        errors[~hidden], errors[hidden] = found
        buyers = np.maximum(np.bincount(ratings.matrix.indices, minlength=size), 1) ** -_POWER
        shards = ShardSet.of(ratings.matrix, None).map(_normalised, buyers)
        values, vectors = leading_spectrum(shards, size, _DIRECTIONS, seed)
        basis = np.ascontiguousarray(vectors * buyers[:, None] / np.sqrt(values))
        sums = with_values(ratings.matrix, np.ones(len(ratings))) @ basis
        order = compact(with_values(ratings.matrix, np.arange(len(ratings))).T, np.int64)
        return cls(ratings, with_values(order, errors[order.data]), basis, sums, hidden[order.data])

    def term(self, weight: float, among: Flags | None = None) -> ChoiceTerm:
        """From all examples, or from those entries of `errors`."""
        return ChoiceTerm(self.basis, self._regress(weight, among)[0])

    def without_users(self, weight: float, dropped: Flags) -> ChoiceTerm:
        return self.term(weight, ~dropped[self.errors.indices])

    def within(self, weight: float, ratings: Ratings) -> ChoiceTerm:
        """From the examples that these rows still hold."""
        items = np.arange(len(self.basis)).repeat(np.diff(self.errors.indptr))
        return self.term(weight, holds(Histories.of(ratings), self.errors.indices, items))

    def best_weight(self) -> float:
        """The one that predicts the hidden ratings' errors best from the others, or 0."""
        errors, hidden = self.errors.data, self.is_hidden
        losses = {0.0: errors @ errors}
        for weight in WEIGHTS:
            losses[weight] = np.square(errors - self._regress(weight, ~hidden)[1]).sum()
            if losses[weight] > min(losses.values()):
                break
        return min(losses, key=losses.__getitem__)

    def gains_clearly(self) -> bool:
        """Whether the best weight lowers the hidden ratings' squared errors beyond chance."""
        weight = self.best_weight()
        if not weight:
            return False
        errors = self.errors.data[self.is_hidden]
        shifts = self._regress(weight, ~self.is_hidden)[1][self.is_hidden]
        return is_significant(errors**2 - (errors - shifts) ** 2)

    def _regress(self, weight: float, among: Flags | None) -> tuple[Floats, Floats]:
        """Each item's coefficients, and the predictions for the examples that were left out."""
        errors, out = self.errors, (np.zeros(self.basis.shape), np.zeros(self.errors.nnz))
        among = np.ones(errors.nnz, bool) if among is None else among
        examples = errors.indptr, errors.indices, errors.data, among
        users = self.sums, np.diff(self.ratings.matrix.indptr)

        def solve(span: slice) -> None:
            _ridge(examples, users, self.basis, 1 / weight, (span.start, span.stop), out)

        list(parallel(solve, list(slices(len(self.basis), 1024))))
        return out


def _normalised(shard: Shard, item_scale: Floats) -> csr_array:
    lengths = np.diff(shard.matrix.indptr)
    values = np.repeat(np.maximum(lengths, 1) ** -0.5, lengths) * item_scale[shard.matrix.indices]
    return with_values(shard.matrix, values.astype(np.float32))


def _errors(
    trained: TrainedLearner, shown: Ratings, hidden: Ratings
) -> tuple[Floats, Floats] | None:
    """For the ratings of each. Those of items that nobody else rated have none, and get 0."""
    histories, asked = Histories.of(shown), Histories.of(hidden)
    errors, others = np.zeros(len(shown)), np.zeros(len(hidden))
    predictors = Predictors(trained, histories)

    def fill(rows: Indices) -> bool:
        for row in rows.tolist():
            history = histories.history(row)
            user, (items, values, times) = predictors.of(row, history), asked.history(row)
            places = histories.indptr[row] + history.items.searchsorted(user.task.rated)
            pieces = -(-len(places) // _PIECE) or 1
            for piece in range(pieces):
                part, own, theirs = user, places, np.arange(len(items))[piece::pieces]
                if pieces > 1:
                    which = np.arange(piece, len(places), pieces)
                    part, own = user.keeping(which), places[which]
                if (found := trained.ask("leave_one_out", part.task, own.shape)) is None:
                    return False
                errors[own] = found
                found = part.predict(items[theirs], None if times is None else times[theirs])
                others[asked.indptr[row] + theirs] = values[theirs] - found
        return True

    rows = np.flatnonzero(histories.lengths + asked.lengths > 1)
    jobs = ([rows[job] for job in each] for each in trained.jobs(histories.lengths[rows], 32))
    is_done = len(rows) and all(beside(fill, next(jobs), next(jobs), "Learning"))
    return (errors, others) if is_done else None


@compiled
def _ridge(
    examples: tuple[Array, ...],
    users: tuple[Array, Array],
    basis: Array,
    ridge: float,
    span: tuple[int, int],
    out: tuple[Array, Array],
) -> None:
    """By conjugate gradients, which the large ridge makes quick."""
    (indptr, rater, error, among), (sums, lengths), (by_item, shifts) = examples, users, out
    width = basis.shape[1]
    residual, direction, image = np.empty(width), np.empty(width), np.empty(width)
    for item in range(*span):
        first, solution = indptr[item], by_item[item]
        embedded = np.zeros((indptr[item + 1] - first, width))
        residual[:] = 0
        for at, line in enumerate(embedded):
            user = rater[first + at]
            for k in range(width):
                line[k] = sums[user, k] - basis[item, k]
            scale = 1 / np.sqrt(max(dot(line, line), 1e-20)) if lengths[user] > 1 else 0.0
            for k in range(width):
                line[k] *= scale
                residual[k] += among[first + at] * error[first + at] * line[k]
        direction[:] = residual
        start = progress = dot(residual, residual)
        for _ in range(_STEPS):
            if progress <= 1e-8 * start:
                break
            for k in range(width):
                image[k] = ridge * direction[k]
            for at, line in enumerate(embedded):
                along = among[first + at] * dot(line, direction)
                for k in range(width):
                    image[k] += along * line[k]
            length, previous = progress / dot(direction, image), progress
            for k in range(width):
                solution[k] += length * direction[k]
                residual[k] -= length * image[k]
            progress = dot(residual, residual)
            for k in range(width):
                direction[k] = residual[k] + progress / previous * direction[k]
        for at, line in enumerate(embedded):
            shifts[first + at] = 0.0 if among[first + at] else dot(line, solution)
