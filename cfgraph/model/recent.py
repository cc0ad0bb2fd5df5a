"""What a store has logged since a model last read it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cfgraph.data.reading.lists import Event

ItemChange = Mapping[str, Any]  # an `item`, and the text of each field that changes


class Bookmark(NamedTuple):
    """How far a model has read. Positions are moments in nanoseconds, and rise with each entry."""

    store: str = ""  # the identity of the store that `position` is about
    position: int = 0
    catalogue: int = 0  # the moment when its whole catalogue arrived, which ends earlier changes

    def position_in(self, store: str) -> int:
        return self.position if store == self.store else 0


@dataclass(eq=False)
class Recent:
    """One thread adds to it while others read, so a user's events are replaced and not changed."""

    events: dict[str, dict[int, Event]] = field(default_factory=dict)  # by user, and by key
    forgotten: dict[str, int] = field(default_factory=dict)  # the moment for each user

    def add(self, events: Iterable[Event]) -> None:
        changed: dict[str, dict[int, Event]] = {}
        for event in events:
            if event.user in self.forgotten and event.time <= self.forgotten[event.user]:
                continue
            if event.user not in changed:
                changed[event.user] = dict(self.events.get(event.user, {}))
            changed[event.user].pop(event.key, None)  # the latest goes last
            changed[event.user][event.key] = event
        self.events.update(changed)

    def forget(self, user: str, moment: int) -> None:
        self.forgotten[user] = moment
        self.events.pop(user, None)

    def of_users(self, users: Iterable[str]) -> list[Event]:
        return [event for user in users for event in self.events.get(user, {}).values()]


class Logged(NamedTuple):
    """What an update takes in."""

    recent: Recent
    item_changes: list[ItemChange]
