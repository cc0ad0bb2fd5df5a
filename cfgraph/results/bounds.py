"""`certify`: the engine's bounds as frames."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from cfgraph.base.columns import frame_of, repeated_text
from cfgraph.engine import Engine
from cfgraph.ranking.query import Query
from cfgraph.results.columns import bound_columns, sentence_column, user_column
from cfgraph.uncertainty.bound import COLUMNS


def certificates(
    engine: Engine,
    query: Query,
    kinds: Collection[str] | None = None,
) -> Iterator[pd.DataFrame]:
    for span, found in engine.certify(query, kinds):
        users = np.arange(span.start, span.stop).repeat(list(map(len, found)))
        who = {
            "user": user_column(query, users),
            "learner": repeated_text(engine.model.learner.name, len(users)),
        }
        bounds = [bound for own in found for bound in own]
        yield frame_of(
            who | bound_columns(bounds, np.ones(len(users), int), COLUMNS + sentence_column(query))
        )
