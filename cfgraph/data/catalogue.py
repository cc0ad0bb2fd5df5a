"""The items that a model knows. It holds nothing about any user."""

from collections.abc import Mapping
from dataclasses import dataclass

from cfgraph.data.ids import Vocabulary


@dataclass(frozen=True, eq=False)
class Catalogue:
    ids: Vocabulary
    titles: Mapping[str, str]  # by the text of the id

    def __len__(self) -> int:
        return len(self.ids)
