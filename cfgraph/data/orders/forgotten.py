"""Leaving out the rows of ignored items, and of forgotten users, whose ids are not kept."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Indices
from cfgraph.data.ids import WHOLE_FLOAT, Vocabulary
from cfgraph.data.lines import Lines, order_hashes
from cfgraph.data.times import DAY, NO_TIME, UNDATED

_IGNORED = "of ignored items"


class Forgotten(NamedTuple):
    salt: str  # differs between shops, so that no table of hashed addresses fits
    digests: Indices  # of the ids, of single days of theirs, and of their orders; sorted
    until: Indices  # for each, the last moment of the rows that are forgotten

    @classmethod
    def nobody(cls, items: Vocabulary) -> "Forgotten":
        salt = hashlib.blake2b("\0".join(items.texts).encode(), digest_size=16).hexdigest()
        return cls(salt, np.zeros(0, np.int64), np.zeros(0, np.int64))

    def with_users(
        self, users: Sequence[str], moments: Sequence[int], theirs: Lines
    ) -> "Forgotten":
        """Their rows stay out up to each one's moment.

        So do the rows that they have with a later date, which a typing error or a time zone gave
        them. Another export may date those a day earlier or later.
        """
        keys = list(users)
        until = list(moments)
        for own in filter(None, (theirs, theirs.withdrawn)):
            orders = set(_orders_of(own)) - {""}
            keys += orders
            until += [UNDATED] * len(orders)
        if theirs.time is not None:
            now = min(moments, default=UNDATED)
            late = theirs.only((theirs.time > now - DAY) & (theirs.time != UNDATED))
            days = {key for shift in (-1, 0, 1) for key in _days_of(late, shift)}
            keys += days
            until += [UNDATED] * len(days)
        return self._with_keys(keys, until)

    def with_devices(self, parts: Iterable[Lines]) -> "Forgotten":
        """A forgotten login shows whose a device was. The same record, if none is new."""
        record = self
        for logins in filter(None, (part.logins for part in parts)):
            theirs = logins.only(self.covers(logins) & ~record.has(logins.items.texts)[logins.item])
            if len(theirs):
                accounts = self.digests.searchsorted(self._digests(theirs.users.texts[theirs.user]))
                devices = theirs.items.texts[theirs.item].tolist()
                record = record._with_keys(devices, self.until[accounts].tolist())
        return record

    def _with_keys(self, keys: list[str], until: list[int]) -> "Forgotten":
        digests, at = np.unique(np.append(self.digests, self._digests(keys)), return_inverse=True)
        latest = np.full(len(digests), NO_TIME)
        np.maximum.at(latest, at, np.append(self.until, np.array(until, np.int64)))
        return Forgotten(self.salt, digests, latest)

    def has(self, users: Iterable[str]) -> Flags:
        return np.isin(self._digests(users), self.digests)

    def covers(self, lines: Lines) -> Flags:
        """Only a later date shows that a row is new, and that its user has come back."""
        is_old = self.precede(lines)
        is_later = self.has(lines.users.texts)[lines.user] & ~is_old
        if is_later.any():
            is_old[is_later] = self.has(_days_of(lines.only(is_later)))
        # A shop that erases a customer too may export their orders again, as a guest's.
        is_guest = lines.is_of([""])
        is_old[is_guest] = self.has(_orders_of(lines.only(is_guest)))
        return is_old

    def precede(self, lines: Lines) -> Flags:
        """The rows that are dated up to the moment at which their user was forgotten."""
        digests = self._digests(lines.users.texts)[lines.user]
        is_old = np.isin(digests, self.digests)
        if lines.time is None:
            return is_old
        is_dated = is_old & (lines.time != UNDATED)
        until = self.until[self.digests.searchsorted(digests[is_dated])]
        is_old[is_dated] = lines.time[is_dated] <= until
        return is_old

    def _digests(self, users: Iterable[str]) -> Indices:
        key = bytes.fromhex(self.salt)
        texts = (WHOLE_FLOAT.sub(r"\1", user).encode() for user in users)
        digests = b"".join(hashlib.blake2b(text, digest_size=8, key=key).digest() for text in texts)
        return np.frombuffer(digests, "<i8").astype(np.int64)


def _days_of(lines: Lines, shift: int = 0) -> list[str]:
    """A key for each line's user and day."""
    users = lines.users.hashes[lines.user].tolist()
    days = (np.asarray(lines.time) // DAY + shift).tolist()
    return [f"{user}\0{day}" for user, day in zip(users, days, strict=True)]


def _orders_of(lines: Lines) -> list[str]:
    """A key for each line's order, or "". It has the day, since some shops count anew each day."""
    numbers = order_hashes(lines).tolist()
    days = [0] * len(lines) if lines.time is None else (lines.time // DAY).tolist()
    return [
        f"\0{number}\0{day}" if number else "" for number, day in zip(numbers, days, strict=True)
    ]


def without_items(lines: Lines, ignored: Sequence[str]) -> Lines:
    if not ignored:
        return lines

    def is_ignored(own: Lines) -> Flags:
        return np.isin(own.item, own.items.find(ignored))

    kept = lines.without_anywhere(is_ignored, _IGNORED)
    kept = kept.with_skipped(_IGNORED, len(lines.guests or ()) - len(kept.guests or ()))
    return replace(kept, logins=lines.logins)  # whose items are devices


def without_forgotten(lines: Lines, forgotten: Forgotten | None) -> Lines:
    if forgotten is None:
        return lines
    return lines.without_anywhere(forgotten.covers, "of forgotten users").trimmed()
