"""Ids: one text form for matching, and the caller's own type for results."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cfgraph.base.arrays import Array, Indices
from cfgraph.base.columns import text_column
from cfgraph.base.threads import once

WHOLE_FLOAT = re.compile(r"^(-?\d+)\.0+$")  # 42.0 in one file is 42 in another
_FEW = 200
_FORMULA = r"^('*[=+\-@\t\r])"


def id_text(value: Any) -> str:
    """42, 42.0 and "42" are one id, as are the two ways to store "é". "007" and "7" are two."""
    if isinstance(value, str):
        if not value.isascii():
            value = unicodedata.normalize("NFC", value.encode(errors="backslashreplace").decode())
        return value.strip()
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return _of_bytes(value) if isinstance(value, bytes) else str(value)


def _of_bytes(value: bytes) -> str:
    """Text stays text, and anything else is spelled in hexadecimal, so that no two ids merge."""
    text = value.decode(errors="surrogateescape")
    is_text = text.isprintable() and text == text.strip() and not text.startswith("0x")
    return text if is_text else f"0x{value.hex()}"


def defuse(texts: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run. `undefuse` removes it."""
    is_number = pc.match_substring_regex(texts, r"^-\d+(\.\d+)?$")
    return pc.if_else(is_number, texts, pc.replace_substring_regex(texts, _FORMULA, r"'\1"))


def undefuse(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, "^'" + _FORMULA[1:], r"\1")


class Vocabulary:
    """The ids of users or of items, by index.

    The order is a function of each id alone (numbers by value, then text), so that no tie
    between two items depends on the order of a file or on what else somebody rated.
    """

    def __init__(self, texts: Array, kind: str = "text", originals: Array | None = None) -> None:
        self.texts = texts
        self.kind = kind  # "text", or the NumPy type that the ids came in
        self._originals = originals  # ids of other Python types; not saved

    @classmethod
    def of(
        cls, texts: pa.Array, kind: str = "text", originals: Array | None = None
    ) -> tuple["Vocabulary", Indices]:
        """The vocabulary of possibly repeated texts, and each one's index (-1 for a null)."""
        distinct = pc.unique(texts).drop_null()
        digits = pc.ascii_is_decimal(distinct)
        length = pc.if_else(digits, pc.binary_length(distinct), 2**31 - 1)
        order = pc.sort_indices(
            pa.table({"length": length, "text": distinct}),
            sort_keys=[("length", "ascending"), ("text", "ascending")],
        )
        distinct = distinct.take(order)
        if originals is not None:
            originals = originals[pc.index_in(distinct, texts).to_numpy()]
        codes = pc.index_in(texts, distinct).fill_null(-1).to_numpy()
        return cls(distinct.to_numpy(zero_copy_only=False), kind, originals), codes

    @classmethod
    def counting(cls, size: int) -> "Vocabulary":
        return cls(np.array(list(map(str, range(size))), dtype=object), "int64")

    def __len__(self) -> int:
        return len(self.texts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.texts, self.kind, self._originals)

    @once
    def _index(self) -> dict[str, int]:
        texts = self.texts.tolist()
        # A saved model may spell an accent in two characters, where the reader now gives one.
        composed = {id_text(text): at for at, text in enumerate(texts) if not text.isascii()}
        return composed | dict(zip(texts, range(len(self)), strict=True))

    @once
    def labels(self) -> Any:
        """The ids as results show them: an array that `take` turns into a column."""
        if self._originals is not None:
            return self._originals
        if self.kind == "text":
            return text_column(self.texts)
        return self.texts.astype(self.kind)

    @once
    def hashes(self) -> Indices:
        """A number for each id that is the same in every file, and 0 for the empty id."""
        texts = pa.array(self.texts, pa.string())
        texts = pc.replace_substring_regex(texts, WHOLE_FLOAT.pattern, r"\1")
        hashes = pd.util.hash_array(texts.to_numpy(zero_copy_only=False), categorize=False)
        return np.where(self.texts == "", 0, hashes.view(np.int64))

    def column(self, indices: Indices) -> Any:
        """These ids as a column of results."""
        if self.kind == "text" and self._originals is None and len(indices) <= _FEW:
            return text_column(self.texts[indices].tolist())
        return self.labels.take(indices)

    def array(self, indices: Indices) -> Array:
        """These ids as a NumPy array, in the type that they came in."""
        is_text = self.kind == "text" and self._originals is None
        return (self.texts if is_text else self.labels)[indices]

    def alike(self) -> list[str]:
        """The ids that another one equals but for the case or the width of its letters."""
        texts = pa.array(self.texts, pa.string())
        texts = texts.filter(pc.invert(pc.ascii_is_decimal(texts)))
        keys = pc.utf8_lower(pc.utf8_normalize(texts, "NFKC"))
        counts = keys.value_counts()
        shared = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
        return sorted(texts.filter(pc.is_in(keys, shared)).to_pylist(), key=str.casefold)

    def without(self, texts: list[str], indices: Indices) -> tuple["Vocabulary", Indices]:
        """The other ids, and the indices among them. Those of these ids become -1."""
        if not texts:
            return self, indices
        kept = ~np.isin(self.texts, texts)
        places = np.append(np.where(kept, kept.cumsum() - 1, -1), -1).astype(np.int32)
        return self.take(kept), places[indices]

    def find(self, ids: Iterable[Any]) -> Indices:
        """Each id's index, or -1 where it is unknown."""
        get = self._index.get
        found = [
            at if type(id_) is str and (at := get(id_)) is not None else self._near(id_)
            for id_ in ids
        ]
        return np.array(found, dtype=np.int32)

    def _near(self, id_: Any) -> int:
        if (text := id_text(id_)) in self._index:
            return self._index[text]
        # A column of whole floats loses its ".0" on reading; another file may have kept it.
        whole = WHOLE_FLOAT.fullmatch(text)
        return self._index.get(whole[1], -1) if whole else -1

    def take(self, indices: Array) -> "Vocabulary":
        originals = None if self._originals is None else self._originals[indices]
        return Vocabulary(self.texts[indices], self.kind, originals)

    def union(self, other: "Vocabulary") -> tuple["Vocabulary", Indices, Indices]:
        """Both vocabularies in one, and the new index of each one's ids."""
        known = self.find(other.texts)
        theirs = other.texts.copy()
        theirs[known >= 0] = self.texts[known[known >= 0]]
        texts = np.concatenate([self.texts, theirs])
        kind, originals = (self.kind if len(self) else other.kind), None
        if self._originals is not None or other._originals is not None:
            originals = np.concatenate([np.asarray(v.labels, object) for v in (self, other)])
        if not _fit(texts, kind):
            kind = "text"
        merged, codes = Vocabulary.of(pa.array(texts, pa.string()), kind, originals)
        return merged, codes[: len(self)], codes[len(self) :]


def extended_items(known: Vocabulary, further: Vocabulary) -> tuple[Vocabulary, Indices]:
    """Room for both, and each further item's index in it. Unknown items follow the known ones."""
    items = known.find(further.texts)
    items[items < 0] = len(known) + np.arange((items < 0).sum())
    return Vocabulary.counting(len(known) + len(items)), items


def _fit(texts: Array, kind: str) -> bool:
    """Whether the ids survive the trip through a numeric type."""
    try:
        return kind == "text" or list(map(id_text, texts.astype(kind).tolist())) == texts.tolist()
    except (ValueError, OverflowError):
        return False
