"""The types of what the library takes."""

import os
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import IO, Any, Protocol, TypeAlias, TypedDict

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


class FileArguments(TypedDict, total=False):
    """How a file is laid out. `ReadOptions` checks them."""

    user_column: str | int | None
    item_column: str | int | None
    rating_column: str | int | None
    quantity_column: str | int | None
    price_column: str | int | None
    amount_column: str | int | None
    time_column: str | int | None
    title_column: str | int | None
    order_column: str | int | None
    status_column: str | int | None
    event_column: str | int | None
    event_weight: Mapping[str, float] | None
    guest_id: str | int | None
    ignore_items: Ids | None
    ordered: bool
    sep: str | None
    encoding: str | None
    header: bool | None
    skip_rows: int | None
    decimal: str | None
    date_format: str | None
    layout: str | None
    sheet: str | None
    member: str | None
    missing: str | float | None
    skip_bad_rows: bool


class ReadArguments(FileArguments, total=False):
    """The layout, and what the values mean."""

    feedback: str
    scale: tuple[float, float] | None
    like_threshold: float | None
