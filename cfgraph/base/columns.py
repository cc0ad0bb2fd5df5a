"""Making columns and frames quickly: pandas' constructors would double the time of an answer."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

_TEXT = pd.Series([""]).dtype  # object before pandas 3
_IS_ARROW = getattr(_TEXT, "storage", None) == "pyarrow"

try:
    from pandas.api.internals import create_dataframe_from_blocks
except ImportError:  # before pandas 3
    create_dataframe_from_blocks = None


def text_column(texts: Any) -> Any:
    """Strings, in the type that pandas itself would choose for them."""
    if not _IS_ARROW:
        return np.array(texts, object)
    return _wrapped(pa.array(texts, pa.large_string(), from_pandas=False))


def _wrapped(texts: pa.Array) -> Any:
    if create_dataframe_from_blocks is None:
        return pd.array(texts, _TEXT)
    return pd.arrays.ArrowStringArray(texts, dtype=_TEXT)  # type: ignore[call-arg]


@lru_cache(maxsize=256)
def _repeated(text: str, count: int) -> Any:
    return text_column([text] * count)


def repeated_text(text: str, count: int) -> Any:
    return _repeated(text, count).copy() if count <= 100 else text_column([text] * count)


@lru_cache(maxsize=64)
def _header(names: tuple[str, ...]) -> tuple[pd.Index, list[Any]]:
    return pd.Index(names), list(np.arange(len(names))[:, None])


def frame_of(columns: Mapping[str, Any]) -> pd.DataFrame:
    """The frame takes over the arrays, which must be of one length."""
    values = list(columns.values())
    if create_dataframe_from_blocks is None or any(column.dtype == object for column in values):
        return pd.DataFrame(columns, copy=False)
    names, places = _header(tuple(columns))
    blocks = [column[None] if isinstance(column, np.ndarray) else column for column in values]
    rows = pd.RangeIndex.from_range(range(len(values[0])))
    return create_dataframe_from_blocks(list(zip(blocks, places, strict=True)), rows, names.view())
