"""The bounds on one user's unrated items, with the status that their premises earn."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from cfgraph.base.spelling import option
from cfgraph.plugin import BoundMethod
from cfgraph.prediction.user import UserPredictor
from cfgraph.registry import registry
from cfgraph.uncertainty import wording
from cfgraph.uncertainty.bound import Bound
from cfgraph.uncertainty.formulas.losses import METRICS, loss_range, trivial
from cfgraph.uncertainty.references import References
from cfgraph.uncertainty.transductive import Evidence, Value

_RERANKED = "another recommender picked the candidates for this user"
_PLAINLY = 4.0  # standard errors
_OMITS = "the candidates omit items that this user rated, so these are no random draw from them"


def omits_rated(user: UserPredictor) -> bool:
    """Candidates that do not contain the rated items may have been chosen from them."""
    return user.candidates is not None and not np.isin(user.task.rated, user.candidates).all()


def off_scale(user: UserPredictor) -> list[str]:
    if user.task.graph.scale.outside(user.history.values).any():
        return [f"this user has ratings outside the inferred scale ({_declare()})"]
    return []


def _declare() -> str:
    return f"declare it with {option('scale')}"


@dataclass(frozen=True, eq=False)
class ProvedBounds:
    references: References
    choices: int  # the size of the grid that the served settings were chosen from

    def of(
        self,
        evidence: Evidence,
        delta: float,
        kinds: Collection[str] | None,
        is_picked: bool = False,
    ) -> Iterator[Bound]:
        """The user must have an unrated item."""
        user, served, scale = evidence.user, evidence.trained, evidence.task.graph.scale
        (premises, known_faults), (m, u) = _premises(user), evidence.sizes
        in_graph, known_faults = user.task.graph._user, [_RERANKED] * is_picked + known_faults
        doubt = _plainly_chosen(user)

        def wanted(name: str) -> bool:
            return kinds is None or name in kinds

        def row(name: str, found: Value, status: str, faults: list[str], note: str = "") -> Bound:
            assumes, faults = premises + note, known_faults + faults
            assumes += f"; but {doubt}" if doubt else ""
            if faults:
                status = "heuristic"
                assumes = f"not a guarantee: {'; '.join(faults)}. It needs: {assumes}"
            vacuous = bool(found.value >= trivial(found.metric, evidence.on_unrated, scale))
            what = name, "user", found.metric, "upper", found.value, found.complexity
            error = wording.predicted(found.metric, found.value, f"their {u:,} unrated items")
            claim = (
                f"if this user's rated items were a random draw from {_pool(user)}, then with "
                f"{wording.confidence(delta)} confidence {error}"
            )
            notes = [f"but {doubt}, so do not rely on it"] if doubt else []
            notes.append(
                "that is an average over all of them, and no promise about a list of the best"
            )
            bound = Bound(*what, delta, status, vacuous, m, u, assumes)
            return wording.in_words(bound, claim, faults, notes)

        if not m:
            for metric in METRICS if wanted("sequential") else ():
                found = Value(metric, trivial(metric, evidence.on_unrated, scale))
                yield row("sequential", found, "proved", [], "; no ratings, so it is trivial")
            return
        leaks = [f"{served.leak} saw this user's ratings"] if in_graph and served.leak else []
        # Settings chosen with this user's help are one of a fixed grid: δ is shared over it.
        share = self.choices if in_graph else 1
        note = f"; δ is shared over {share:,} settings" if share > 1 else ""
        status = "proved" if served.is_trusted else "claimed"
        note += "" if served.is_trusted else "; what the plugin declares and computes is true"
        if names := list(filter(wanted, ("stability", "rademacher", "counting"))):
            plain = self.references.plain(user)
            about = evidence if plain is user else Evidence(plain)
            for name in names:
                for found in getattr(about, name)(delta / share):
                    yield row(name, evidence.carried_from(about, found), status, leaks, note)
        if wanted("sequential"):
            for found in self._sequential(evidence, delta):
                yield row("sequential", found, "proved", [])
        for name, (kind, _) in registry.all(BoundMethod).items():
            for found in evidence.plugged(kind(), delta / share) if wanted(name) else ():
                claim = f"; the plugin's bound is correct. {kind.assumes}".rstrip(". ")
                yield row(name, found, "claimed", leaks, claim)

    def _sequential(self, evidence: Evidence, delta: float) -> Iterator[Value]:
        view = evidence.task.graph
        if not view.scale.width:
            return (Value(metric, loss_range(metric, view.scale)) for metric in METRICS)
        return evidence.sequential(*self.references.free_of(view._user, evidence.trained), delta)


def _plainly_chosen(user: UserPredictor) -> str:
    """In words, if the rated items are far more popular or better liked than a random draw."""
    task, moments = user.task, user.task.graph._moments
    items, m = task.items, user.length
    traits = {"popular": np.log1p(moments.support[items]), "liked by others": moments.prior(items)}
    for name, values in traits.items() if 1 < m < len(items) else ():
        # The variance of the mean of m values that are drawn without replacement.
        variance = values.var() / m * (len(items) - m) / (len(items) - 1)
        excess = values[np.searchsorted(items, task.rated)].mean() - values.mean()
        if excess**2 > _PLAINLY**2 * variance + 1e-12:
            side = "more" if excess > 0 else "less"
            return f"{wording.NO_RANDOM_DRAW} (they are far {side} {name} than the rest)"
    return ""


def _pool(user: UserPredictor) -> str:
    if user.candidates is None:
        return "the catalogue"
    return "the candidates, which must not depend on this user"


def _premises(user: UserPredictor) -> tuple[str, list[str]]:
    """The three premises in words, and the reasons why one is known to fail."""
    view, scale = user.task.graph, user.task.graph.scale
    origin = "" if scale.declared else f" (inferred; {_declare()})"
    premises = (
        f"the rated items were a random draw from {_pool(user)}; the graph and settings do not "
        f"depend on this user's ratings; unseen ratings lie in {scale}{origin}"
    )
    faults = off_scale(user)
    if not (faults or scale.declared or view._moments.spans_scale):
        faults = [f"the inferred scale may rest on this user's ratings ({_declare()})"]
    return premises, [_OMITS] * omits_rated(user) + faults
