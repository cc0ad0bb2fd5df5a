"""Small values, as every format version holds them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from cfgraph.base.arrays import Array
from cfgraph.data.ids import Vocabulary
from cfgraph.data.scale import Scale

Tree = dict[str, Any]


def texts_tree(texts: Iterable[str]) -> Tree:
    array = pa.array(texts, pa.large_string())
    _, ends, data = array.buffers()
    ends = np.frombuffer(ends, np.int64, len(array) + 1)
    return {"offsets": ends, "utf8": np.frombuffer(data or b"", np.uint8, ends[-1])}


def read_texts(tree: Tree) -> Array:
    buffers = [None, pa.py_buffer(tree["offsets"]), pa.py_buffer(tree["utf8"])]
    array = pa.Array.from_buffers(pa.large_string(), len(tree["offsets"]) - 1, buffers)
    array.validate(full=True)
    return array.to_numpy(zero_copy_only=False)


def ids_tree(ids: Vocabulary) -> list[Any]:
    return [texts_tree(ids.texts), ids.kind]


def read_vocabulary(tree: list[Any]) -> Vocabulary:
    return Vocabulary(read_texts(tree[0]), tree[1])


def scale_tree(scale: Scale) -> Tree:
    return {
        "low": scale.low,
        "high": scale.high,
        "declared": scale.declared,
        "threshold": scale.threshold,
        "binary": scale.binary,
    }


def read_scale(tree: Tree) -> Scale:
    return Scale(tree["low"], tree["high"], tree["declared"], tree["threshold"], tree["binary"])
