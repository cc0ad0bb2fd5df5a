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
        popular, in_season = rows.popularity, rows.in_season
        boosts = [
            in_season**power for power in (self.settings.season, self.settings.dormant_season)
        ]
        return state | {
            "outward": state["outward"].astype(np.float32),
            "boosts": (np.array(boosts) * state["outward"]).astype(np.float32),
            "popular": popular.astype(np.float32),
        }

    def _weights(self, batch: Batch) -> Floats:
        how = Weighting(self.settings.weight, self.settings.half_life)
        return how.graded(batch.graph.is_graded).of_history(batch.counts, batch.ages)

    def _finish(self, batch: Batch, state: State, scores: Floats) -> Floats:
        """Turn propagated values into scores in place. Returns what each row was divided by."""
        lengths = np.diff(batch.indptr)
        dormant = np.full(len(lengths), batch.ages is not None)
        if batch.ages is not None:
            dormant[np.arange(len(lengths)).repeat(lengths)[batch.ages <= _ACTIVE_DAYS]] = False
        # Whatever a slow fading gives to baskets, long histories make up for by a faster one.
        power, beyond = self.settings.fading, np.maximum((1.0 + lengths) / (1 + _BASKET), 1)
        fading = (2 / (1.0 + lengths)) ** power * beyond ** (3 * (power - 2))
        shares = (self.settings.popularity / 4 * fading).astype(np.float32)
        peaks = np.empty(len(lengths), np.float32)
        per_item = state["outward"], state["boosts"], state["popular"]
        _blend(scores, (batch.indptr, batch.items), per_item, (dormant, shares, peaks))
        return peaks

    def complete_batch(self, batch: Batch, state: State) -> Floats:
        scores = propagate(state, batch.indptr, batch.items, self._weights(batch))
        self._finish(batch, state, scores)
        return scores

    def complete(self, task: Task, state: State) -> Floats:
        return self.complete_batch(_alone(task), state)[0, task.targets]

    def contributions(self, task: Task, state: State) -> Floats:
        """Each entry's part in the score; popularity makes up the rest."""
        weights = self._weights(batch := _alone(task))
        peak = self._finish(batch, state, propagate(state, batch.indptr, batch.items, weights))[0]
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
            filters = ["step"] if chosen == "step" else [chosen, "step"]
            grid["filter"] = filters
            if chosen == "ridge":
                grid |= {"ridge": (2, 5, 10, 20, 40, 80, 200, 500), "damping": (0.0, 0.25)}
            else:
                grid["tilt"] = (0.15, 0.25, 0.35, 0.45)
            if chosen == "step" and is_sparse(rows) and self.settings.preset == "fast":
                grid["local_ridge"] = (0.5, 1.0, 4.0)  # a re-ranker learns the blend itself
            elif (
                chosen == "step" and is_sparse(rows) and rows.buyers[rows.sold].mean() < _FEW_BUYERS
            ):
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
def _blend(scores: Floats, histories: _Arrays, per_item: _Arrays, per_user: _Arrays) -> None:
    (indptr, items), (outward, boosts, popular) = histories, per_item
    dormant, shares, peaks = per_user
    scaled = np.empty(scores.shape[1], np.float32)
    # Positive floats order as their bits do, and a maximum over integers vectorises.
    bits = scaled.view(np.int32)
    peak_bits = peaks.view(np.int32)
    for user in range(len(scores)):
        line, boost = scores[user], boosts[1 if dormant[user] else 0]
        for item in range(len(line)):
            scaled[item] = line[item] * outward[item]
        for entry in range(indptr[user], indptr[user + 1]):
            scaled[items[entry]] *= np.float32(1e-4)  # a floor, above rounding noise
        largest = np.int32(0)
        for item in range(len(bits)):
            largest = max(largest, bits[item])
        peak_bits[user] = largest
        if peaks[user] < 1e-30:
            peaks[user] = 1.0
        inverse, share = np.float32(1) / peaks[user], shares[user]
        for item in range(len(line)):
            line[item] = line[item] * boost[item] * inverse + share * popular[item]
