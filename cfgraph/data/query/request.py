"""`Request`: a question as the caller put it. Each of its options is declared here alone.

The library's keywords, the commands' flags, the server's fields and the manual's tables are all
made from these fields. `model/frames/query.py` resolves a request against a model.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, TypeAlias

from cfgraph.base.errors import CfgraphError, quoted, require_choice, require_count, require_share
from cfgraph.base.options import declared, options_of
from cfgraph.base.spelling import option
from cfgraph.data.formats.options import ReadOptions

if TYPE_CHECKING:
    from cfgraph.data.reading.inputs import HistorySource, Ids, ItemLists, Titles

Where: TypeAlias = str | Iterable[str] | None
Names: TypeAlias = str | Iterable[str] | None
MaxPer: TypeAlias = Mapping[str, int] | str | Iterable[str] | None

ORDERS = ("relevance", "rating", "lower", "value")
_USUAL_READING = ReadOptions()
_WHOM = "Whom to serve"
_WHICH = "Which items"


@dataclass(frozen=True)
class Levels:
    delta: float = declared(0.05, "The chance that a bound fails. Default 0.05.", value="SHARE")
    coverage: float = declared(0.9, "The share that intervals cover. Default 0.9.", value="SHARE")

    def __post_init__(self) -> None:
        require_share("delta", self.delta)
        require_share("coverage", self.coverage)


@dataclass(frozen=True, kw_only=True, eq=False)
class Request:
    users: "Ids | None" = None
    history: "HistorySource | None" = declared(
        None,
        "Rows that the model has not seen: a file, items as a,b, or ratings as a=5,b=2.",
        value="FILE|ITEMS",
        group=_WHOM,
        text=list[str],
    )
    n: int = declared(10, "Items per list. Default 10.", "-n", "--n", value="N", group=_WHICH)
    candidates: "ItemLists | None" = declared(
        None,
        "The only items to offer. With a user column, each user has their own.",
        "--allow",
        value="FILE|ITEMS",
        group=_WHICH,
        text=list[str],
    )
    exclude: "ItemLists | None" = declared(
        None,
        "Items never to offer. With a user column, each user has their own.",
        "--deny",
        value="FILE|ITEMS",
        group=_WHICH,
        text=list[str],
    )
    include_seen: bool = declared(False, "Also offer what the user already has.", group=_WHICH)
    only_seen: bool = declared(False, "Only what the user already has: buy it again.", group=_WHICH)
    include_unavailable: bool = declared(
        False, "Also offer fees, and items that are out of stock or no longer sold.", group=_WHICH
    )
    new_items: int = declared(
        0, "Keep K places for unsold items that suit the user.", value="K", group=_WHICH
    )
    where: "Where" = declared(
        None,
        "A rule on the catalogue, such as 'stock > 0'. Several must all hold.",
        value="RULE",
        group=_WHICH,
        text=list[str],
    )
    max_per: "MaxPer" = declared(
        None,
        "At most K items of a list share a value, such as category=2. Several must all hold.",
        value="COLUMN=K",
        group=_WHICH,
        text=list[str],
    )
    diversity: float | None = declared(
        None, "From 0 to 1: how far to avoid similar items on a list.", value="SHARE", group=_WHICH
    )
    min_chance: float | None = declared(
        None, "For dated orders: only items with at least this chance.", value="P", group=_WHICH
    )
    rank_by: str = declared(
        "relevance",
        "relevance (default). For dated orders also value (chance times price); for ratings also "
        "rating (the prediction) or lower (its lower end).",
        value="WHAT",
        group=_WHICH,
    )
    value_column: str | None = declared(
        None,
        "To rank by value: the catalogue's column to use for the price, such as margin.",
        value="COLUMN",
        group=_WHICH,
    )
    max_risk: float | None = declared(
        None,
        "For ratings: the largest share of dislikes on a list, such as 0.2. Lists may be short.",
        value="SHARE",
        group=_WHICH,
    )
    titles: "Titles | None" = declared(None, "Titles to show beside items.", value="FILE", text=str)
    columns: "Names" = declared(
        None,
        "Columns of the catalogue to add last, such as price,url.",
        value="NAMES",
        text=list[str],
    )
    with_bound: bool = declared(False, "Add the columns of each list's main bound.")
    because: bool = declared(False, "Add the reason for each listed item.")
    selection_odds: float = declared(
        4.0,
        "The premise of selection-stability: a rating that would be predicted badly is at most G "
        "times less likely to be given than any that would be predicted better, in odds. "
        "Default 4.",
        value="G",
    )

    levels: Levels = Levels()
    reading: ReadOptions = _USUAL_READING  # for the options that are files
    is_picked: bool = False  # the candidates are another recommender's
    in_words: bool = False  # each bound as a sentence too
    in_summary: bool = False  # and that sentence about all the lists together

    def __post_init__(self) -> None:
        for name in _SWITCHES:  # None is off, as anywhere in Python
            vars(self)[name] = bool(vars(self)[name])
        require_count("n", self.n)
        require_count("new_items", self.new_items, least=0)
        require_choice("rank_by", self.rank_by, ORDERS)
        if self.value_column is not None and self.rank_by != "value":
            raise CfgraphError(f"{option('value_column')} needs {option('rank_by', 'value')}.")
        odds = self.selection_odds
        if not (isinstance(odds, float | Real) and 1 <= odds < math.inf):
            raise CfgraphError(f"{option('selection_odds')} must be a number of at least 1.")
        share = self.diversity
        if share is not None and not (isinstance(share, Real) and 0 <= float(share) <= 1):
            raise CfgraphError(f"{option('diversity')} must be from 0 to 1, not {quoted(share)}.")
        if self.max_risk is not None:
            require_share("max_risk", self.max_risk)
        if self.min_chance is not None and self.min_chance != 0:
            require_share("min_chance", self.min_chance)

    @property
    def narrows_items(self) -> bool:
        return self.candidates is not None or self.exclude is not None or bool(self.where)


_SWITCHES = [name for name, (field, _) in options_of(Request).items() if field.type is bool]
# The options that decide what a list holds. Whatever makes or checks lists takes them all.
RULES = tuple(name for name, (_, each) in options_of(Request).items() if each.group == _WHICH)
# Those of them that bar items whoever the user is, and so also apply to similar items.
ITEM_RULES = ("candidates", "exclude", "where", "include_unavailable")
# What may stand beside a list.
EXTRAS = ("titles", "columns", "with_bound", "because")
