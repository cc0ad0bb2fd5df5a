"""A feature for cfgraph's re-ranker. Copy this folder to start your own."""

import numpy as np

from cfgraph.plugin import Batch, Features, Floats, GraphView, Indices, State, hookimpl


class SameFamily(Features):
    """How many of the user's items have an id that starts like the candidate's, as in tea-caddy."""

    name = "family"

    def prepare(self, graph: GraphView, ids: list[str], seed: int) -> State:
        prefixes = [each.split("-")[0] for each in ids]
        return {"family": np.unique(prefixes, return_inverse=True)[1]}

    def compute(
        self, batch: Batch, users: Indices, items: Indices, state: State
    ) -> dict[str, Floats]:
        family = state["family"]
        owners = np.arange(len(batch.indptr) - 1).repeat(np.diff(batch.indptr))
        had = np.zeros((len(batch.indptr) - 1, family.max() + 1))
        np.add.at(had, (owners, family[batch.items]), 1)
        return {"items_had": had[users, family[items]]}


@hookimpl
def cfgraph_features() -> list[type[Features]]:
    return [SameFamily]
