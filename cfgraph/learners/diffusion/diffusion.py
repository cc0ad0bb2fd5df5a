"""Ranking from interactions: a graph filter, blended with popularity and the season."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from cfgraph.learners.diffusion.filters import BUILDERS, check_filter, is_sparse, propagate
from cfgraph.plugin import (
    Batch,
    Floats,
    GraphView,
    Indices,
    Interactions,
    Learner,
    State,
    Task,
    Weighting,
    compiled,
    setting,
)

_ACTIVE_DAYS = 30.0
_BASKET = 10  # items
_FEW_BUYERS = 15  # of an average item; links alone then reach too few candidates

_Arrays = tuple[np.ndarray, ...]


class Diffusion(Learner):
    """Spreads a history over the graph of co-purchases. The default for orders and clicks."""

    name = "diffusion"
    feedback = frozenset(["interactions"])
    needs = frozenset(["prior", "ratings"])

    @dataclass(frozen=True)
    class Settings:
        filter: Literal["auto", "step", "ridge", "polynomial"] = setting(
            "auto", "auto is step on large, sparse data and ridge elsewhere"
        )
        preset: Literal["auto", "fast", "thorough"] = setting(
            "auto", "The pipeline's. With fast there is no re-ranker, so more is tuned here"
        )
        weight: Literal["binary", "log", "count"] = setting("binary", "What repeats mean")
        neighbours: int = setting(400, "step: links kept per item", at_least=1)
        local_ridge: float | None = setting(
            None, "step on sparse data: the local ridge's weight; none goes by preset", at_least=0
        )
        projection: float = setting(
            0.0, "step on sparse data: weight of a low-rank projection", at_least=0
        )
        tilt: float = setting(
            0.35, "step, polynomial: β, toward popular items", at_least=-0.5, at_most=1
        )
        ridge: float = setting(20.0, "ridge: λ, in means of G's diagonal", above=0)
        damping: float = setting(
            0.25, "ridge: discount on busy users and items", at_least=0, at_most=1
        )
        rank: int | None = setting(
            None, "Eigenvectors of a low-rank part; none goes by size", at_least=1
        )
        sharpen: float = setting(1.5, "polynomial: -c₂", at_least=0)
        low_pass: float = setting(0.1, "polynomial: weight of the projection", at_least=0)
        popularity: float = setting(
            1.0, "Popularity's weight; a history of one item gets a quarter", at_least=0
        )
        half_life: float | None = setting(None, "Days in which an entry's weight halves", above=0)
        season: float = setting(
            0.5, "Boost for items in season, for active users", at_least=0, at_most=4
        )
        dormant_season: float = setting(0.0, "The same after 30 idle days", at_least=0, at_most=4)
        fading: float = setting(
            2.0, "Popularity falls as this power of a basket's length", at_least=0, at_most=2
        )

    def _filter(self, rows: Interactions) -> str:
        if self.settings.filter != "auto":
            return self.settings.filter
        return "step" if rows.has_similarity or is_sparse(rows) else "ridge"

    def prepare(self, graph: GraphView, seed: int) -> State:
        rows = graph.interactions
        state = BUILDERS[self._filter(rows)](rows, self.settings, seed)
        powers = self.settings.season, self.settings.dormant_season
        boosts = np.array([rows.in_season**power for power in powers])
        return state | {
            "outward": state["outward"].astype(np.float32),
            "boosts": (boosts * state["outward"]).astype(np.float32),
            "popular": rows.popularity.astype(np.float32),
        }

    def _weights(self, batch: Batch) -> Floats:
        how = Weighting(self.settings.weight, self.settings.half_life)
        return how.graded(batch.graph.is_graded).of_history(batch.counts, batch.ages)

    def _score(self, batch: Batch, state: State) -> tuple[Floats, Floats]:
        """users × items scores, and what each user's propagated values were divided by."""
        scores = propagate(state, batch.indptr, batch.items, self._weights(batch))
        per_item = state["outward"], state["boosts"], state["popular"]
        popularity = float(self.settings.popularity), float(self.settings.fading)
        return scores, _blend(scores, batch.indptr, batch.items, batch.ages, per_item, popularity)

    def complete_batch(self, batch: Batch, state: State) -> Floats:
        return self._score(batch, state)[0]

    def complete(self, task: Task, state: State) -> Floats:
        return self.complete_batch(_alone(task), state)[0, task.targets]

    def contributions(self, task: Task, state: State) -> Floats:
        """Each entry's part in the score; popularity makes up the rest."""
        batch = _alone(task)
        weights = self._weights(batch)
        peak = self._score(batch, state)[1][0]
        active = task.ages is None or bool((task.ages <= _ACTIVE_DAYS).any())
        parts = []
        for first in range(0, len(weights), 64):
            items = batch.items[first : first + 64]
            each = np.arange(len(items) + 1, dtype=np.int32)
            parts.append(
                propagate(state, each, items, weights[first : first + 64])[:, task.targets]
            )
        return (np.vstack(parts) * state["boosts"][int(not active), task.targets] / peak).T

    def check_state(self, state: State, items: int) -> None:
        check_filter(state, items)

    def for_export(self) -> "Diffusion":
        """The polynomial keeps the rows, and the local ridge regresses on them."""
        is_polynomial = self.settings.filter == "polynomial"
        chosen = "step" if is_polynomial else self.settings.filter
        return self.with_settings(filter=chosen, local_ridge=0.0)

    def settings_grid(self, graph: GraphView) -> Mapping[str, Sequence[Any]]:
        rows = graph.interactions
        chosen = self._filter(rows)
        # Popularity first, or short histories would raise the ridge to get more of it.
        grid: dict[str, Sequence[Any]] = {"popularity": (0.1, 1.0, 3.0, 10.0, 30.0)}
        grid["fading"] = (0.5, 1.0, 2.0)
        if not rows.has_similarity:
            grid["filter"] = ["step"] if chosen == "step" else [chosen, "step"]
            if chosen == "ridge":
                grid |= {"ridge": (2, 5, 10, 20, 40, 80, 200, 500), "damping": (0.0, 0.25)}
            else:
                grid["tilt"] = (0.15, 0.25, 0.35, 0.45)
            if chosen == "step" and is_sparse(rows):
                if self.settings.preset == "fast":  # a re-ranker learns the blend itself
                    grid["local_ridge"] = (0.5, 1.0, 4.0)
                elif rows.buyers[rows.sold].mean() < _FEW_BUYERS:
                    grid["projection"] = (0.0, 1.0, 3.0, 9.0)
            if chosen == "polynomial":
                grid |= {"low_pass": (0.0, 0.05, 0.1, 0.2), "sharpen": (0.0, 1.0, 1.5, 2.0)}
        if rows.is_dated:
            grid["dormant_season"] = (0.0, 0.4, 0.75, 1.0)
            grid["season"] = (0.0, 0.25, 0.5, 0.75, 1.0)
            if self.settings.preset == "fast":  # a re-ranker learns what age means itself
                grid["half_life"] = (120.0, None)
        return grid


def _alone(task: Task) -> Batch:
    indptr, items = np.array([0, len(task.rated)], np.int32), task.rated.astype(np.int32)
    return Batch(graph=task.graph, indptr=indptr, items=items, counts=task.ratings, ages=task.ages)


@compiled
def _blend(
    scores: Floats,
    indptr: Indices,
    items: Indices,
    ages: Floats | None,
    per_item: _Arrays,
    popularity: tuple[float, float],
) -> Floats:
    """Turns propagated values into scores in place. Returns what each row was divided by."""
    outward, boosts, popular = per_item
    weight, power = popularity
    peaks = np.empty(len(scores), np.float32)
    scaled = np.empty(scores.shape[1], np.float32)
    # Positive floats order as their bits do, and a maximum over integers vectorises.
    bits = scaled.view(np.int32)
    peak_bits = peaks.view(np.int32)
    for user in range(len(scores)):
        first, last = indptr[user], indptr[user + 1]
        is_dormant = False
        if ages is not None:
            is_dormant = not (ages[first:last] <= _ACTIVE_DAYS).any()
        line, boost = scores[user], boosts[1 if is_dormant else 0]
        for item in range(len(line)):
            scaled[item] = line[item] * outward[item]
        for entry in range(first, last):
            scaled[items[entry]] *= np.float32(1e-4)  # a floor, above rounding noise
        largest = np.int32(0)
        for item in range(len(bits)):
            largest = max(largest, bits[item])
        peak_bits[user] = largest
        if peaks[user] < 1e-30:
            peaks[user] = 1.0
        # Whatever a slow fading gives to baskets, long histories make up for by a faster one.
        length = 1.0 + last - first
        fading = (2 / length) ** power * max(length / (1 + _BASKET), 1.0) ** (3 * (power - 2))
        share = np.float32(weight / 4 * fading)
        inverse = np.float32(1) / peaks[user]
        for item in range(len(line)):
            line[item] = line[item] * boost[item] * inverse + share * popular[item]
    return peaks
