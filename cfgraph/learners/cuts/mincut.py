"""Labelling by a minimum cut (Blum and Chawla, 2001; Pelckmans and Suykens, section 3.2)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csgraph, csr_array

from cfgraph.learners.cuts.labels import prior_labels, residuals_of_labels
from cfgraph.plugin import Floats, GraphView, Indices, Learner, State, Task, compiled, setting

_Edges = tuple[Indices, Indices, Indices]  # row pointers, heads, and each edge's opposite


class Mincut(Learner):
    """Splits the graph into liked and disliked items across its weakest edges.

    It minimises qᵀLq + penalty . (errors on S). The better constant labelling costs at most
    g = penalty . m/2, so the result lies in the class qᵀLq ≤ g, which is fixed beforehand.
    """

    name = "mincut"
    needs = frozenset(["neighbours"])

    @dataclass(frozen=True)
    class Settings:
        penalty: float = setting(30.0, "The cost of disagreeing with one rating", above=0)

    def _half_penalty(self, network: "_Network") -> float:
        return max(round(self.settings.penalty / 2 * network.units), 1)

    def complete(self, task: Task, state: State) -> Floats:
        if self not in task.scratch:
            network = task.graph.from_neighbours(_Network)
            gain = np.zeros(task.graph.size)
            signs = 2.0 * task.graph.scale.likes(task.ratings) - 1
            gain[task.rated] = signs * self._half_penalty(network)
            touched = np.isin(network.component, network.component[task.rated])
            untouched = prior_labels(task, network.component)[network.component]
            task.scratch[self] = np.where(touched, network.best(gain), untouched)
        return residuals_of_labels(task, task.scratch[self][task.targets])

    def maximise(self, task: Task, state: State, signs: Floats) -> Floats:
        """By duality, the maximum over the class is at most max σᵀq - (qᵀLq - g)/price."""
        network = task.graph.from_neighbours(_Network)
        price = 4 * self._half_penalty(network)
        allowance = self._half_penalty(network) * len(task.rated)
        items, maxima = task.items, []
        for draw in signs:
            gain = np.zeros(task.graph.size)
            gain[items] = price * draw
            liked = network.best(gain)
            dual = (gain @ (2.0 * liked - 1) - network.roughness(liked) + allowance) / price
            maxima.append(min(dual, np.abs(draw).sum()))
        return np.array(maxima)

    def settings_grid(self, graph: GraphView) -> Mapping[str, Sequence[Any]]:
        return {"penalty": (1.0, 3.0, 10.0, 30.0, 100.0)}


class _Network:
    """The graph with whole-number weights, so that a maximum flow is exact.

    They are rounded to 2⁻²⁸ of the largest degree. The cut and its class are exact for those.
    """

    def __init__(self, neighbours: csr_array) -> None:
        self.size = neighbours.shape[0]
        self.units = 2**28 / (neighbours.sum(axis=1).max(initial=0) or 1.0)
        edges = neighbours.tocoo()
        opposite = np.lexsort((edges.row, edges.col)).astype(np.int32)
        self._edges = neighbours.indptr, neighbours.indices, opposite
        self._ends: tuple[Indices, Indices] = edges.coords
        self._weight = np.round(edges.data * self.units)
        self._degree = np.bincount(edges.row, self._weight, self.size)
        self.component = csgraph.connected_components(neighbours, directed=False)[1]

    def roughness(self, liked: np.ndarray) -> float:
        """qᵀLq: four times the weight of the cut, each edge being listed twice."""
        return 2 * float(self._weight @ (liked[self._ends[0]] != liked[self._ends[1]]))

    def best(self, gain: Floats) -> np.ndarray:
        """argmax gainᵀq - qᵀLq, as the source's side of a minimum cut."""
        # A pull beyond all of an item's edges decides it anyway.
        supply = np.sign(gain) * np.minimum(np.abs(gain), 2 * self._degree + 1)
        return source_side(self._edges, 2 * self._weight.astype(np.int64), supply.astype(np.int64))


@compiled
def source_side(edges: _Edges, spare: Indices, supply: Indices) -> np.ndarray:
    """The smallest such side of a minimum cut. It uses up the capacities and the supplies.

    By Dinic's algorithm: SciPy's would rebuild the network for every user.
    A positive supply is the capacity from the source, and a negative one that to the sink.
    """
    level = np.empty(len(supply), np.int32)
    while _levels(edges, spare, supply, level):
        _block(edges, spare, supply, level)
    return level >= 0


@compiled
def _levels(edges: _Edges, spare: Indices, supply: Indices, level: Indices) -> bool:
    """Each node's distance from the source, or -1. Returns whether the sink can be reached."""
    (indptr, head, _), queue, done, used, reaches = edges, np.empty_like(level), 0, 0, False
    for node in range(len(level)):
        level[node], queue[used] = 0 if supply[node] > 0 else -1, node
        used += supply[node] > 0
    while done < used:
        node, done = queue[done], done + 1
        reaches |= supply[node] < 0
        for edge in range(indptr[node], indptr[node + 1]):
            if level[head[edge]] < 0 and spare[edge] > 0:
                level[head[edge]], queue[used] = level[node] + 1, head[edge]
                used += 1
    return reaches


@compiled
def _block(edges: _Edges, spare: Indices, supply: Indices, level: Indices) -> None:
    """Pushes flow along rising levels until no such path is left."""
    indptr, head, opposite = edges
    next_edge, path = indptr[:-1].copy(), np.empty(len(level), np.int32)
    for start in range(len(level)):
        node, depth = start, 0
        while supply[start] > 0:
            if supply[node] < 0:
                flow = min(supply[start], -supply[node])
                for edge in path[:depth]:
                    flow = min(flow, spare[edge])
                for edge in path[:depth]:
                    spare[edge] -= flow
                    spare[opposite[edge]] += flow
                supply[start] -= flow
                supply[node] += flow
                node, depth = start, 0
            edge, stop = next_edge[node], indptr[node + 1]
            while edge < stop and not (level[head[edge]] == level[node] + 1 and spare[edge] > 0):
                edge += 1
            next_edge[node] = edge
            if edge < stop:
                path[depth], node, depth = edge, head[edge], depth + 1
            elif depth:  # a dead end
                depth -= 1
                node = head[opposite[path[depth]]]
                next_edge[node] += 1
            else:
                break
