"""The blend: a log-linear ranking model with so few weights that it needs few labels.

    score = log Σ_k exp(a_k + g · gate_k) share_k + b · tilts

A *share* is the item's probability under one simple model, such as recent sales or the user's own
orders. A *gate* is a feature of the user that changes some shares' weights in the mixture, and a
*tilt* is an ordinary linear feature, such as a trend. A *clue* is a feature of the user that the
blend ignores: only calibration and the trees read it.

The weights maximise the likelihood of the hits under a softmax over each list's candidates, with a
normal prior. With little data they stay near the prior's means, which serve a shop that has no
labels at all.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Floats, Indices
from cfgraph.base.compiled import compiled
from cfgraph.ranking.features.group import CLUE, GATE, SHARE, TILT, BlendTerm
from cfgraph.ranking.reranker.examples import Examples

_STEPS = 8  # of Fisher scoring; later ones change no list
_LONGEST_STEP = 1.0  # a full step overshoots where a share's weight is far off
_SHARE_PRECISION = 1.0  # of the prior: a share's weight may well be e times what was expected,
_PRECISION = 20.0  # while a gate's or a tilt's stays within about a quarter


class Layout(NamedTuple):
    """The order of the feature matrix's rows: shares, gates, tilts, clues, then all others."""

    names: tuple[str, ...]
    gate_of: Indices  # for each share: its gate's place among the gates, or their number
    gates: int
    tilts: int
    clues: int

    @classmethod
    def arrange(cls, terms: Mapping[str, BlendTerm], names: Sequence[str]) -> "Layout":
        shares, gates, tilts, clues = (
            [name for name, term in terms.items() if term.role == role]
            for role in (SHARE, GATE, TILT, CLUE)
        )
        others = [name for name in names if name not in terms]
        gate_of = np.array([[*gates, ""].index(terms[name].gate) for name in shares], np.int32)
        ordered = (*shares, *gates, *tilts, *clues, *others)
        return cls(ordered, gate_of, len(gates), len(tilts), len(clues))

    @property
    def weights(self) -> int:
        """The number of the blend's weights, which belong to the first rows."""
        return len(self.gate_of) + self.gates + self.tilts

    @property
    def about_users(self) -> Indices:
        """The rows that are the same for all of a user's candidates."""
        gates = len(self.gate_of) + np.arange(self.gates)
        return np.append(gates, self.weights + np.arange(self.clues))

    def prior(self, terms: Mapping[str, BlendTerm]) -> Floats:
        return np.array([terms[name].prior for name in self.names[: self.weights]])


def blend(layout: Layout, weights: Floats, matrix: Floats) -> Floats:
    """The score of each candidate. `matrix` is features × candidates."""
    scores = np.empty(matrix.shape[1], np.float32)
    blend_into(matrix, layout.gate_of, layout.gates, weights, scores, np.empty((0, 0), np.float32))
    return scores


class FittedBlend(NamedTuple):
    weights: Floats
    without: tuple[Floats, Floats]  # what they would be without each half of the lists
    importance: Floats  # of each weight: the Wald statistic of a tilt, or of a share's factor e


def fit_blend(layout: Layout, prior: Floats, halves: Sequence[Examples]) -> FittedBlend:
    """Fits the weights by Fisher scoring, on two halves of the examples together.

    The weights without one half are approximated by one step on the other half alone, which needs
    no further pass over the examples.
    """
    precision = np.full(len(prior), _PRECISION)
    precision[: len(layout.gate_of)] = _SHARE_PRECISION

    def step(weights: Floats, slopes: Sequence[tuple[Floats, Floats]]) -> Floats:
        gradient = sum((own for own, _ in slopes), precision * (prior - weights))
        information = sum((own for _, own in slopes), np.diag(precision))
        change = np.linalg.solve(information, gradient)
        return weights + change / max(np.abs(change).max() / _LONGEST_STEP, 1)

    weights = prior
    for _ in range(_STEPS - 1):
        weights = step(weights, [_slopes(layout, weights, half) for half in halves])
    slopes = [_slopes(layout, weights, half) for half in halves]
    without = step(weights, slopes[1:]), step(weights, slopes[:1])
    weights = step(weights, slopes)
    effects = np.square(weights)
    effects[: len(layout.gate_of)] = 1
    return FittedBlend(weights, without, effects * sum(own.diagonal() for _, own in slopes))


def _slopes(layout: Layout, weights: Floats, examples: Examples) -> tuple[Floats, Floats]:
    """The gradient of the log likelihood, and the Fisher information."""
    scores = np.empty(len(examples.hits), np.float32)
    jacobian = np.empty((len(weights), len(scores)), np.float32)
    blend_into(examples.features, layout.gate_of, layout.gates, weights, scores, jacobian)
    expected = examples.expected_hits(scores)
    gradient = jacobian @ (examples.hit_weights - expected)
    _centre(jacobian, examples.indptr, expected)
    return gradient.astype(float), (jacobian @ jacobian.T).astype(float)


@compiled
def blend_into(
    matrix: Array, gate_of: Array, gates: int, weights: Array, scores: Array, jacobian: Array
) -> None:
    """Fills in the scores, and if `jacobian` has rows their derivatives by each weight."""
    shares = len(gate_of)
    size = len(scores)
    opened = np.ones((gates + 1, size), np.float32)
    for gate in range(gates):
        last = np.float32(np.nan)
        value = np.float32(0)
        for at in range(size):
            if matrix[shares + gate, at] != last:  # it changes only from user to user
                last = matrix[shares + gate, at]
                value = np.float32(np.exp(weights[shares + gate] * last))
            opened[gate, at] = value
    mixture = np.full(size, 1e-30 if shares else 1.0, np.float32)
    for row in range(shares):
        weight = np.float32(np.exp(weights[row]))
        for at in range(size):
            mixture[at] += weight * opened[gate_of[row], at] * matrix[row, at]
    for at in range(size):
        scores[at] = np.log(mixture[at])
    for row in range(shares + gates, len(weights)):
        weight = np.float32(weights[row])
        for at in range(size):
            scores[at] += weight * matrix[row, at]
    for row in range(shares, len(jacobian)):
        for at in range(size):
            jacobian[row, at] = matrix[row, at] if row >= shares + gates else 0
    for row in range(min(shares, len(jacobian))):
        weight = np.float32(np.exp(weights[row]))
        for at in range(size):
            jacobian[row, at] = weight * opened[gate_of[row], at] * matrix[row, at] / mixture[at]
        if gate_of[row] < gates:
            gate = shares + gate_of[row]
            for at in range(size):
                jacobian[gate, at] += jacobian[row, at] * matrix[gate, at]


@compiled
def _centre(jacobian: Array, indptr: Array, expected: Array) -> None:
    """In place: √p (J - its mean under p within each list), whose square is the information."""
    roots = np.sqrt(expected)
    for row in range(len(jacobian)):
        for each in range(len(indptr) - 1):
            line = jacobian[row, indptr[each] : indptr[each + 1]]
            own = expected[indptr[each] : indptr[each + 1]]
            root = roots[indptr[each] : indptr[each + 1]]
            total = np.float32(1e-30)
            moment = np.float32(0)
            for at in range(len(line)):
                total += own[at]
                moment += own[at] * line[at]
            for at in range(len(line)):
                line[at] = root[at] * (line[at] - moment / total)
