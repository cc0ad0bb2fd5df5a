"""What a merchandiser would object to on the lists, however accurate they are."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from cfgraph.data.query.query import Query
from cfgraph.model.engine import Engine

_MOST_LISTS = 2000  # which measure a share to within about one point
_SHORTEST_WORD = 3  # letters; shorter ones are mostly units and particles
_COMMON_WORD = 1 / 12  # of the titles: such a word, like "set", names no kind of product


class Flaws(NamedTuple):
    """Shares are of all lists."""

    repetitive: float  # half the list or more has one word in its titles
    word: str  # the most usual such word
    commonest: str  # the item that is on most lists
    with_commonest: float


def find_flaws(engine: Engine, n: int) -> Flaws:
    catalogue = engine.model.catalogue
    users = np.flatnonzero(engine.model.users.histories.lengths)
    query = Query(
        engine.model.users.batch(users[:: len(users) // _MOST_LISTS + 1]),
        filter=engine.default_filter,
    )
    lists = engine.top_items(query.asking(n=n))
    texts = catalogue.ids.texts
    words = [
        set(re.findall(rf"[^\W\d_]{{{_SHORTEST_WORD},}}", catalogue.titles.get(text, "").lower()))
        for text in texts
    ]
    everywhere = {
        word
        for word, count in Counter(w for own in words for w in own).items()
        if count > _COMMON_WORD * len(texts)
    }
    repeated: Counter[str] = Counter()
    for own in lists:
        counts = Counter(
            word for item in own[own >= 0] for word in sorted(words[item] - everywhere)
        )
        repeated.update(word for word, count in counts.most_common(1) if count >= n / 2)
    counts_by_item = np.bincount(lists[lists >= 0], minlength=len(texts))
    commonest = texts[counts_by_item.argmax()]
    return Flaws(
        repeated.total() / len(lists),
        max(repeated, key=repeated.__getitem__, default=""),
        catalogue.titles.get(commonest, commonest),
        float(counts_by_item.max() / len(lists)),
    )
