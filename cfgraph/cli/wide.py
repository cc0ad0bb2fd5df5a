"""`recommend --wide`: a row for each user, as a mail tool's merge fields need it."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from cfgraph.base.columns import text_column
from cfgraph.bounds.bound import Bound
from cfgraph.model.frames.columns import CATALOGUE_PREFIX, LIST_CHANCES
from cfgraph.model.frames.frames import FALLBACK

_OF_A_LIST = {*Bound._fields, *LIST_CHANCES, FALLBACK}


def widen(lists: pd.DataFrame, length: int, shown: Iterable[str]) -> pd.DataFrame:
    """Each rank has its item, its title and reason if there are any, and the `shown` columns."""
    renamed = {name: f"{CATALOGUE_PREFIX}{name}" for name in shown}
    shown = [other if other in lists else name for name, other in renamed.items()]
    wanted = dict.fromkeys(["item", "title", "because", "because_title", *shown])
    ranks = lists["rank"].to_numpy()
    is_first = ranks == 1
    rows = np.full((is_first.sum(), length), -1)
    rows[np.cumsum(is_first) - 1, ranks - 1] = np.arange(len(lists))
    cells = {name: _with_empty_cell(lists[name]) for name in wanted if name in lists}
    columns = {"user": lists["user"].array[is_first]}
    for rank in range(length):
        for name, own in cells.items():
            columns[f"{name}_{rank + 1}"] = own.take(rows[:, rank])
    for name in lists.columns:
        if name in _OF_A_LIST and name not in shown:
            columns[name] = lists[name].array[is_first]
    return pd.DataFrame(columns)


def _with_empty_cell(column: pd.Series) -> np.ndarray:
    """At its end, for the ranks that a short list lacks. Ids become text, to stay exact."""
    if column.dtype.kind == "f":
        return np.append(column.to_numpy(), np.nan)
    return text_column([*map(str, column), ""])
