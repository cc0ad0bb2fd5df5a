"""The declared options as typed keywords, which editors and type checkers can see.

`ReadOptions` and `Request` declare each option with its default and its help. A public function
names one of these classes as its `**options`. tests/test_keywords.py keeps the two in step.
"""

from collections.abc import Mapping
from typing import Any, TypedDict

from cfgraph.data.query.request import MaxPer, Names, Where
from cfgraph.data.reading.inputs import HistorySource, ItemLists, Titles


class FileKeywords(TypedDict, total=False):
    user_column: str | int | None
    item_column: str | int | None
    rating_column: str | int | None
    quantity_column: str | int | None
    price_column: str | int | None
    amount_column: str | int | None
    time_column: str | int | None
    title_column: str | int | None
    order_column: str | int | None
    status_column: str | int | None
    event_column: str | int | None
    event_weight: Mapping[str, float] | None
    guest_id: str | None
    ignore_items: Any
    ordered: bool
    sep: str | None
    encoding: str | None
    header: bool | None
    skip_rows: int | None
    decimal: str | None
    date_format: str | None
    layout: str | None
    sheet: str | None
    member: str | None
    query: str | None
    items_query: str | None
    missing: str | None
    skip_bad_rows: bool


class ReadKeywords(FileKeywords, total=False):
    feedback: str
    scale: tuple[float, float] | None
    like_threshold: float | None


class _ItemKeywords(TypedDict, total=False):
    n: int
    candidates: ItemLists | None
    exclude: ItemLists | None
    where: Where


class AskKeywords(_ItemKeywords, total=False):
    history: HistorySource | None
    titles: Titles | None


class SimilarKeywords(_ItemKeywords, total=False):
    include_unavailable: bool
    titles: Titles | None
    columns: Names


class _UserKeywords(TypedDict, total=False):
    n: int
    include_seen: bool
    only_seen: bool
    min_chance: float | None


class AudienceKeywords(_UserKeywords, total=False):
    columns: Names


class RuleKeywords(_ItemKeywords, _UserKeywords, total=False):
    include_unavailable: bool
    new_items: int
    max_per: MaxPer
    diversity: float | None
    rank_by: str
    value_column: str | None
    max_risk: float | None


class ListKeywords(RuleKeywords, total=False):
    history: HistorySource | None


class RecommendKeywords(ListKeywords, total=False):
    titles: Titles | None
    columns: Names
    with_bound: bool
    because: bool


class CertifyKeywords(ListKeywords, total=False):
    selection_odds: float


class MonitorKeywords(RuleKeywords, FileKeywords):
    pass
