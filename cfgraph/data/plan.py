"""`Plan`: how a model's files are read, so that every later file is read as the first ones were.

Nothing here may import NumPy, because `cfgraph --help` reads the options that refer to it.
"""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")
UNUSED = ""  # the role of a column that was seen and is not read
STATUSES_UNKNOWN = "statuses unknown"  # of the rows that an earlier format held
RATING_EVENTS = "ratings of events"  # the column whose values were guessed to be ratings
_OF_VALUES = ("event_weight", "missing", "events", "statuses", "dates", "decimals")


@dataclass
class Plan:
    """Reading a file adds what that file settles. Every value is plain JSON."""

    options: dict[str, Any] = field(default_factory=dict)  # as the caller gave them
    columns: dict[str, str] = field(default_factory=dict)  # each column's role, by its name
    guesses: dict[str, Any] = field(default_factory=dict)  # by what they are about

    def copy(self) -> "Plan":
        return deepcopy(self)

    def of_values(self) -> "Plan":
        """Only what words and dates mean: for rows that are no export, and have no form of one."""
        options = {name: self.options[name] for name in _OF_VALUES if name in self.options}
        if self.has_no("status_column"):
            options["status_column"] = "none"
        guesses = {name: self.guesses[name] for name in _OF_VALUES if name in self.guesses}
        return Plan(options, {}, guesses)

    def has_no(self, name: str) -> bool:
        """Whether the caller gave "none" for this column option."""
        return name.endswith("_column") and str(self.options.get(name, "")).lower() == "none"

    def settle(self, question: str, guess: T) -> T:
        """The earlier answer if there is one. Otherwise this guess, which then stands."""
        return self.guesses.setdefault(question, guess)

    def meanings(self, subject: str) -> dict[str, Any]:
        """What was settled about each value or column of some subject. It can be added to."""
        return self.guesses.setdefault(subject, {})

    def names_of(self, role: str) -> list[str]:
        return [name for name, own in self.columns.items() if own == role]

    def usual(self, name: str) -> Any:
        """An option that describes a file's form, as it was given or else guessed."""
        return self.options.get(name, self.guesses.get(name))
