"""Recognising a file of undated purchases that comes a second time."""

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Array
from cfgraph.data.ids import Vocabulary
from cfgraph.io.lines import Lines


def row_hashes(lines: Lines) -> Array:
    """Their sum depends on neither the order of the rows nor how a quantity is split over them."""

    def of(ids: Vocabulary, key: str) -> Array:
        return pd.util.hash_array(ids.texts, hash_key=key * 4, categorize=False)

    pairs = pd.util.hash_array(
        of(lines.users, "user")[lines.user] ^ of(lines.items, "item")[lines.item]
    )
    values = np.ones(len(lines)) if lines.value is None else lines.value
    return pairs * np.round(values * 1000).astype(np.uint64)


def fingerprint(lines: Lines) -> str:
    return f"{int(row_hashes(lines).sum()):016x}"
