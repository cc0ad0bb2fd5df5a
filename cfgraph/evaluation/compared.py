"""Another system's lists or predictions, to be scored on the same hidden rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Floats, Indices, row_of_entries
from cfgraph.base.errors import CfgraphError, counted, quoted
from cfgraph.base.notices import notice
from cfgraph.data.formats.names import simplified
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.histories import holds
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.lists import hinted, side_table
from cfgraph.ranking.backtest.fold import Fold

_FEW_OWN = 0.02  # of the listed items; so few come from rows that the other system had not seen
_NAMES = {
    "rank": ("rank", "position", "pos"),
    "prediction": (
        "prediction",
        "predicted",
        "predictedrating",
        "pred",
        "est",
        "estimate",
        "rating",
    ),
    "score": ("score", "relevance", "probability", "chance"),
}


@dataclass(frozen=True, eq=False)
class Compared:
    name: str
    rows: pd.DataFrame  # user, item and value, the best first; an unknown item is negative
    are_ratings: bool
    taken_from: float

    @classmethod
    def read(cls, name: str, source: Any, like: Ratings, options: ReadOptions) -> "Compared":
        table = side_table(source, options, 2)
        if not len(table):
            raise CfgraphError(f"{table.source} has no rows to compare. Check the file.")
        columns = hinted(table, options, ("user", "item"))
        columns.by_name("user", "item")
        keys = [simplified(each) for each in table.names or []]
        found = {
            kind: keys.index(n) for kind, names in _NAMES.items() for n in names[::-1] if n in keys
        }
        columns.roles |= {kind: columns.all[at] for kind, at in found.items()}
        columns.by_position("user", "item")
        if not table.names and len(table.columns) > 2:
            raise CfgraphError(
                f"{table.source} needs a header that says whether its third column is a rank, a "
                "score or a prediction."
            )
        users, user = columns.roles["user"].parse_ids()
        items, item = columns.roles["item"].parse_ids()
        kind = next(iter(found), None)
        values: Floats = np.zeros(len(table))
        if kind is not None:
            values = columns.roles[kind].parse_numbers(options)[0]
        known = like.items.find(items.texts)
        known = np.where(known < 0, -2 - np.arange(len(known)), known)
        rows = pd.DataFrame(
            {"user": like.users.find(users.texts)[user], "item": known[item], "value": values}
        )
        rows = rows[(user >= 0) & (item >= 0) & (rows["user"] >= 0)]
        if not (rows["item"] >= 0).any():
            raise CfgraphError(
                f"{table.source} has no known user with a known item. Check its ids."
            )
        rows = rows.sort_values("value", ascending=kind == "rank", kind="stable")
        are_ratings = kind == "prediction" and like.is_explicit
        return cls(
            name, rows.drop_duplicates(["user", "item"]), are_ratings, like.meaning.taken_from
        )

    def predictions(self, fold: Fold) -> Floats:
        """NaN for the pairs that it lacks."""
        asked = {
            "user": fold.owner[row_of_entries(fold.truth.indptr)],
            "item": fold.truth.items,
        }
        found = pd.DataFrame(asked).merge(self.rows, "left")["value"].to_numpy()
        lacking = int(np.isnan(found).sum())
        if lacking == len(found):
            raise CfgraphError(
                f"{quoted(self.name)} predicts none of the test rows. Check its file."
            )
        if lacking:
            notice(
                f"{quoted(self.name)} lacks {counted(lacking, 'test row')}, so it is compared on "
                "the rest."
            )
        return found

    def offers_repurchases(self, fold: Fold) -> bool:
        """Lists that leave out what users have would lose on the next order for that alone."""
        is_own = holds(fold.users.taken, *self._find_pairs(fold))
        if len(is_own) and is_own.mean() < _FEW_OWN:
            notice(f"{quoted(self.name)} lists only new items, so it is not scored on repurchases.")
            return False
        return True

    def lists(self, n: int, include_seen: bool, fold: Fold) -> Indices:
        """What a user has already is skipped, as it is for the others."""
        place, items = self._find_pairs(fold)
        if not include_seen:
            is_new = ~holds(fold.users.histories.at_least(self.taken_from), place, items)
            place = place[is_new]
            items = items[is_new]
        rank = pd.Series(place).groupby(place).cumcount().to_numpy()
        lists = np.full((len(fold.owner), n), -1, np.int32)
        lengths = np.bincount(place, minlength=len(fold.owner))
        lists[place[rank < n], rank[rank < n]] = items[rank < n]
        short = int((lengths < n).sum())
        if short:
            notice(
                f"{quoted(self.name)} has fewer than {n} items for {short:,} of the "
                f"{counted(len(lengths), 'test user')}. The empty places count as misses."
            )
        return lists

    def _find_pairs(self, fold: Fold) -> tuple[Indices, Indices]:
        """The rows about the fold's users: each one's place in the fold, and the item or -1."""
        place = pd.Index(fold.owner).get_indexer(pd.Index(self.rows["user"]))
        items = self.rows["item"].to_numpy()
        return place[place >= 0], np.maximum(items[place >= 0], -1)
