"""Minimum cuts by Dinic's algorithm. SciPy's would rebuild the network for every user."""

import numpy as np

from cfgraph.plugin import Indices, compiled

_Edges = tuple[Indices, Indices, Indices]  # row pointers, heads, and each edge's opposite


@compiled
def source_side(edges: _Edges, spare: Indices, supply: Indices) -> np.ndarray:
    """The smallest such side of a minimum cut. It uses up the capacities and the supplies.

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
