"""`Request`: whom to serve, from which stock, and at what confidence."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from cfgraph.base.arrays import Indices, slices
from cfgraph.base.errors import counted, listed, require_share
from cfgraph.base.notices import notice
from cfgraph.base.threads import parallel
from cfgraph.ratings.lists import read_history, read_ids, read_item_lists, read_titles
from cfgraph.ratings.options import ReadOptions
from cfgraph.serving.audience import Audience, audience_for
from cfgraph.serving.stock import ItemLists, Stock
from cfgraph.training.model import Model

T = TypeVar("T")
_PLAIN = ReadOptions()
_MANY_ITEMS = 5000


@dataclass(frozen=True, kw_only=True, eq=False)
class Request:
    audience: Audience
    stock: Stock = field(default_factory=Stock)
    delta: float = 0.05
    coverage: float = 0.9
    titles: dict[str, str] = field(default_factory=dict)

    def in_batches(
        self, model: Model, answer: Callable[[slice], T], size: int, label: str
    ) -> Iterator[T]:
        """At least one frame, so that an empty answer still has its columns."""
        spans = list(slices(len(self.audience), size)) or [slice(0, 0)]
        threaded = len(spans) > 1 and (
            not model.ratings.is_rated
            or model.graph.size > _MANY_ITEMS
            or model.fitted.gains_from_threads(self.audience.lengths)
        )
        return parallel(answer, spans, label, threaded)


def make_request(
    model: Model,
    users: Any = None,
    *,
    history: Any = None,
    candidates: Any = None,
    exclude: Any = None,
    include_seen: bool = False,
    titles: Any = None,
    delta: float = 0.05,
    coverage: float = 0.9,
    options: ReadOptions = _PLAIN,
) -> Request:
    require_share("--delta", delta)
    require_share("--coverage", coverage)
    ratings = model.ratings
    named = None if users is None else read_ids(users, "user", options)
    lines = None if history is None else read_history(history, ratings, options)
    audience = audience_for(ratings, named, lines)
    allow, unknown = _item_lists(candidates, model, options)
    if unknown:
        notice(f"Skipped {counted(unknown, 'unknown item')} among those allowed.")
    if isinstance(allow, dict):
        if users is None and history is None:  # lists by user name their own audience
            audience = audience_for(ratings, list(allow), None)
        if omitted := [key for key in audience.keys if key not in allow]:
            notice(f"The allow list has nothing for {listed(omitted, 5)}, who get no rows.")
    return Request(
        audience=audience,
        stock=Stock(allow, _item_lists(exclude, model, options)[0], include_seen),
        delta=delta,
        coverage=coverage,
        titles=ratings.titles if titles is None else ratings.titles | read_titles(titles, options),
    )


def _item_lists(source: Any, model: Model, options: ReadOptions) -> tuple[ItemLists, int]:
    if source is None:
        return None, 0
    found = read_item_lists(source, model.ratings.items, options)

    def known(items: Indices) -> Indices:
        return np.unique(items[items >= 0])

    if isinstance(found, dict):
        unknown = sum(int((items < 0).sum()) for items in found.values())
        return {user: known(items) for user, items in found.items()}, unknown
    return known(found), int((found < 0).sum())
