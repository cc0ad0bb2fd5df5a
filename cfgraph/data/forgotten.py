"""Recognising a forgotten user's old rows without keeping their id."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Indices
from cfgraph.data.ids import Vocabulary
from cfgraph.data.lines import Lines
from cfgraph.data.times import DAY, NO_TIME, UNDATED

_WHOLE_FLOAT = re.compile(r"^(-?\d+)\.0+$")  # 42.0 and 42 are one id


class Forgotten(NamedTuple):
    salt: str  # differs between shops, so that no table of hashed addresses fits
    digests: Indices  # of the ids, and of single days of theirs; sorted
    until: Indices  # for each, the last moment of the rows that are forgotten

    @classmethod
    def nobody(cls, items: Vocabulary) -> "Forgotten":
        salt = hashlib.blake2b("\0".join(items.texts).encode(), digest_size=16).hexdigest()
        return cls(salt, np.zeros(0, np.int64), np.zeros(0, np.int64))

    def with_users(self, users: Sequence[str], now: int, theirs: Lines) -> "Forgotten":
        """Their rows stay out up to `now`.

        So do the rows that they have with a later date, which a typing error or a time zone gave
        them. Another export may date those a day earlier or later.
        """
        keys = list(users)
        until = [now] * len(users)
        if theirs.time is not None:
            late = theirs.only((theirs.time > now - DAY) & (theirs.time != UNDATED))
            days = {key for shift in (-1, 0, 1) for key in _days_of(late, shift)}
            keys += days
            until += [UNDATED] * len(days)
        digests, at = np.unique(np.append(self.digests, self._digests(keys)), return_inverse=True)
        latest = np.full(len(digests), NO_TIME)
        np.maximum.at(latest, at, np.append(self.until, np.array(until, np.int64)))
        return Forgotten(self.salt, digests, latest)

    def has(self, users: Iterable[str]) -> Flags:
        return np.isin(self._digests(users), self.digests)

    def covers(self, lines: Lines) -> Flags:
        """Only a later date shows that a row is new, and that its user has come back."""
        digests = self._digests(lines.users.texts)[lines.user]
        is_old = np.isin(digests, self.digests)
        if lines.time is None:
            return is_old
        is_later = is_old & (lines.time != UNDATED)
        is_later[is_later] = (
            lines.time[is_later] > self.until[self.digests.searchsorted(digests[is_later])]
        )
        is_old[is_later] = self.has(_days_of(lines.only(is_later)))
        return is_old

    def _digests(self, users: Iterable[str]) -> Indices:
        key = bytes.fromhex(self.salt)
        texts = (_WHOLE_FLOAT.sub(r"\1", user).encode() for user in users)
        digests = b"".join(hashlib.blake2b(text, digest_size=8, key=key).digest() for text in texts)
        return np.frombuffer(digests, "<i8").astype(np.int64)


def _days_of(lines: Lines, shift: int = 0) -> list[str]:
    """A key for each line's user and day."""
    users = lines.users.hashes[lines.user].tolist()
    days = (np.asarray(lines.time) // DAY + shift).tolist()
    return [f"{user}\0{day}" for user, day in zip(users, days, strict=True)]
