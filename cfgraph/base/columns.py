"""Columns of results."""

from typing import Any

import numpy as np
import pandas as pd

_TEXT = pd.Series([""]).dtype  # object before pandas 3
_IS_OBJECT = np.dtype(object) == _TEXT


def text_column(texts: Any) -> Any:
    """Strings, in the type that pandas itself would choose for them."""
    return np.array(texts, object) if _IS_OBJECT else pd.array(texts, _TEXT)


def repeated_text(text: str, count: int) -> Any:
    return text_column([text] * count)
