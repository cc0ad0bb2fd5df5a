"""An item's neighbours in the graph."""

from typing import Any

import numpy as np
import pandas as pd

from cfgraph.answers.frames import titled
from cfgraph.answers.reasons import find_item
from cfgraph.answers.request import Request
from cfgraph.base.columns import frame_of
from cfgraph.base.errors import CfgraphError, require_count
from cfgraph.serving.top import in_order
from cfgraph.training.model import Model


def similar_items(model: Model, request: Request, item: Any, n: int) -> pd.DataFrame:
    require_count("-n", n)
    at, vocabulary = find_item(model, item), model.ratings.items
    allow, deny = request.stock.allow, request.stock.deny
    if isinstance(allow, dict) or isinstance(deny, dict):
        raise CfgraphError("Similar items have no user. Give the allow and deny lists without one.")
    similarity = model.graph.similarity(at)
    items = np.setdiff1d(np.flatnonzero(similarity > 1e-12), [at] if deny is None else [at, *deny])
    items = items if allow is None else np.intersect1d(items, allow)
    items = items[
        in_order(items, similarity[items].astype(np.float32), model.graph.moments.support)[:n]
    ]
    return frame_of(
        {
            "item": vocabulary.column(np.full(len(items), at)),
            "rank": np.arange(1, len(items) + 1),
            "similar": vocabulary.column(items),
            "similarity": similarity[items],
        }
        | titled("title", items, vocabulary, request.titles)
    )
