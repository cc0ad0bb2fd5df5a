"""What users sent back."""

from typing import Any, NamedTuple

import pandas as pd

from cfgraph.base.arrays import Indices
from cfgraph.data.ids import Vocabulary
from cfgraph.data.rows import Rows


class Returns(NamedTuple):
    """They have their own ids, since a user or an item may have no other row.

    A row's value is the quantity that no purchase has been cancelled for yet.
    """

    users: Vocabulary
    items: Vocabulary
    rows: Rows

    def by_user(self, items: Vocabulary) -> dict[str, Indices]:
        """By the text of a user's id: which of these items they sent back."""
        found = items.find(self.items.texts)[self.rows.item]
        users, found = self.rows.user[found >= 0], found[found >= 0]
        groups: Any = pd.Series(found).groupby(users).indices
        return {self.users.texts[user]: found[at] for user, at in groups.items()}
