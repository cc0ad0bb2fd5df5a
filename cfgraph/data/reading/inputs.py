"""The types of what the library takes."""

import os
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import IO, Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse import sparray, spmatrix

from cfgraph.data.ratings import Ratings


class ArrowFrame(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Id: TypeAlias = Hashable  # usually text or a whole number
FilePath: TypeAlias = str | os.PathLike[str]
TableSource: TypeAlias = FilePath | IO[bytes] | IO[str] | pd.DataFrame | ArrowFrame
Baskets: TypeAlias = Sequence[Collection[Id]]
RatingsSource: TypeAlias = (
    TableSource | Sequence[TableSource] | Baskets | sparray | spmatrix | Ratings
)
GraphSource: TypeAlias = TableSource | np.ndarray | sparray | spmatrix
Ids: TypeAlias = Id | Iterable[Id] | TableSource
ItemLists: TypeAlias = Ids | Mapping[Id, Iterable[Id]]
HistorySource: TypeAlias = Iterable[Id | Mapping[str, object]] | Mapping[Id, float] | RatingsSource
Pairs: TypeAlias = Iterable[Sequence[Id]] | TableSource | Ratings
Titles: TypeAlias = Mapping[Id, str] | pd.Series | TableSource
