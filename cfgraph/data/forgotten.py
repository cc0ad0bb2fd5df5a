"""Recognising a forgotten user's old rows without keeping their id."""

import hashlib
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Indices
from cfgraph.data.ids import Vocabulary

_NEVER = np.iinfo(np.int64).min
_WHOLE_FLOAT = re.compile(r"^(-?\d+)\.0+$")  # 42.0 and 42 are one id


class Forgotten(NamedTuple):
    salt: str  # differs between shops, so that no table of hashed addresses fits
    digests: Indices  # of the ids, sorted
    until: Indices  # for each, the last moment of the rows that are forgotten

    @classmethod
    def nobody(cls, items: Vocabulary) -> "Forgotten":
        salt = hashlib.blake2b("\0".join(items.texts).encode(), digest_size=16).hexdigest()
        return cls(salt, np.zeros(0, np.int64), np.zeros(0, np.int64))

    def with_users(self, users: Iterable[str], until: Indices) -> "Forgotten":
        digests, at = np.unique(np.append(self.digests, self._digests(users)), return_inverse=True)
        latest = np.full(len(digests), _NEVER)
        np.maximum.at(latest, at, np.append(self.until, until))
        return Forgotten(self.salt, digests, latest)

    def find(self, users: Iterable[str]) -> Indices:
        """Each user's place in `until`, or -1."""
        digests = self._digests(users)
        return np.where(np.isin(digests, self.digests), self.digests.searchsorted(digests), -1)

    def _digests(self, users: Iterable[str]) -> Indices:
        key = bytes.fromhex(self.salt)
        texts = (_WHOLE_FLOAT.sub(r"\1", user).encode() for user in users)
        digests = b"".join(hashlib.blake2b(text, digest_size=8, key=key).digest() for text in texts)
        return np.frombuffer(digests, "<i8").astype(np.int64)
