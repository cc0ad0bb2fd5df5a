"""The column names that data sets and shops use, and the exports that `exports.toml` describes."""

import re
import tomllib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files

_ID_ENDINGS = ("id", "key", "no", "nr", "number", "code", "idx", "index", "uuid", "", "s", "ids")
Condition = dict[str, str]  # a pattern for the cell of each of some columns


def _ids(stems: str, more: str) -> str:
    names = [stem + ending for ending in _ID_ENDINGS for stem in stems.split()]
    return " ".join([*names, *(f"id{stem}" for stem in stems.split()), more])


# Each role has tiers. Two columns in the best tier that is present are ambiguous.
_TIERS = {
    "user": [
        _ids(
            "user customer client reviewer visitor household member shopper buyer cust person "
            "rater subscriber listener player reader student account profile consumer kunde "
            "kunden benutzer nutzer utilisateur cliente usuario klant",
            "uid cid customeruniqueid userpseudoid distinctid kundennummer",
        ),
        "username customername email customeremail emailaddress reviewername",
        _ids("session author basket cart", "profilename anonymousid billingemail buyeremail"),
    ],
    "item": [
        _ids(
            "item product movie book article artist track song film anime business joke recipe "
            "game video news course beer restaurant listing prod artikel produkt produit producto "
            "articulo",
            "iid pid aid sku stockcode asin isbn isbn13 upc ean gtin barcode lineitemsku "
            "productsku itemsku variantsku skuid artikelnummer",
        ),
        "parentasin variantid const",
    ],
    "title": [
        "title productname itemname lineitemname producttitle itemtitle",
        "movietitle booktitle moviename artistname trackname",
        "description productdescription itemdescription name",
    ],
    "rating": [
        "rating ratings stars star starrating bookrating userrating",
        "overall reviewscore reviewrating reviewoverall overallrating myrating yourrating",
        "score grade vote rate bewertung sterne note nota calificacion",
        "like liked likes label preference feedback thumbs recommended",
    ],
    "quantity": [
        "quantity qty lineitemquantity quantityordered orderquantity units qtyordered "
        "quantitypurchased pieces pcs productquantity productqty itemquantity itemqty",
        "count counts plays playcount listencount listens clicks views",
        "purchases visits weight frequency menge anzahl quantite cantidad",
    ],
    "time": [
        "timestamp datetime unixreviewtime invoicedate transactiontimestamp ts",
        "date orderdate createdat eventtime ratedat reviewdate purchasedate",
        "time reviewtime transactiondate transactiondt tdat datum fecha",
    ],
    "event": [
        "event eventtype eventname action actiontype interactiontype",
        "behavior behaviour behaviortype behaviourtype feedbacktype activity",
    ],
}
_RANKS = {
    name: (role, rank)
    for role, tiers in _TIERS.items()
    for rank, tier in enumerate(tiers)
    for name in tier.split()
}
# These are the item only where nothing else is: a shop's export has them beside its products.
LAST_RESORT = 6
_RANKS |= dict.fromkeys(_ids("app place venue location content", "").split(), ("item", LAST_RESORT))
# Beside a user's column. Without one, "basket" or "session" is the user.
_VISITS = _ids("session visit sitzung besuch visite sesion", "gasessionid sessiontoken usersession")
_ORDERS = _ids(
    "order invoice transaction basket cart receipt ticket checkout bestellung rechnung "
    "commande pedido",
    "bestellnummer rechnungsnummer ordername orderref orderreference incrementid amazonorderid "
    + _VISITS,
)
# What a log knows a visitor by before they log in.
_DEVICES = _ids("userpseudo anonymous device cookie visitor fullvisitor browser", "")
_COUNTER = re.compile(r"(line|row|position|pos|seq|sequence|entry|record)(id|no|nr|number|num)?$")
TOTAL = re.compile(r"all|(grand )?totals?|sum", re.I)
OTHER_DATE = re.compile(
    r"birth|dob|update|modif|release|publish|ship|deliver|sign|regist|join|since|expir|due|cancel"
    r"|return|refund|candidate"
)
_NOT_A_RATING = re.compile(
    r"(id|key|no|nr|number|code|index|idx)$|^unnamed|^column\d|price|amount|total|cost|revenue"
    r"|sales|spen[dt]|disc|tax|qty|quantity|count|play|click|view|hour|minute|second|duration"
    r"|time|year|month|week|day|age$|order|invoice|position|rank|store|zip|event|categ|helpful"
    r"|^row|^line|^$|^level\d|freight|ship|fee$|charge|paid|pay|pages$|size|length|height|width|distance|type$"
)


def simplified(name: object) -> str:
    plain = unicodedata.normalize("NFKD", str(name).lower())
    typed = re.sub(r":(token|float)$|\s*[(\[].*[)\]]\s*$", "", plain)  # units; RecBole's types
    return re.sub(r"[\W_]", "", typed)


def _path(name: object) -> tuple[str, str] | None:
    """The last two parts of a nested field's name: items.id is an item's id."""
    parts = str(name).split(".")
    if len(parts) < 2 or " " in str(name) or not all(parts):
        return None
    return simplified(parts[-2]).removesuffix("s"), simplified(parts[-1])


def role_of(name: object) -> tuple[str, int] | None:
    """The role that a column name suggests and its tier, the lowest being the surest."""
    key = simplified(name)
    if key in _RANKS:
        return _RANKS[key]
    if path := _path(name):
        within, last = role_of("".join(path)), role_of(path[1])
        if re.match(r"item|product|av|mean", path[0]) and last and last[0] == "rating":
            return None  # what everybody thinks of the item
        return within if "".join(path) in _RANKS else last and (last[0], last[1] + 3)
    if re.search(r"(date|timestamp|datetime|(ed|paid)at)$", key) and not OTHER_DATE.search(key):
        return "time", 9
    if re.search(r"(sku|productid)$", key):
        return "item", 4
    if key.endswith("rating") and not re.match(r"av|mean|num|total", key):
        return "rating", 9
    return None


def role_name(name: object) -> str | None:
    found = role_of(name)
    return found[0] if found else None


def names_an_order(name: object) -> bool:
    return _is_among(name, _ORDERS)


def names_a_visit(name: object) -> bool:
    return _is_among(name, _VISITS)


def names_a_device(name: object) -> bool:
    return _is_among(name, _DEVICES) and simplified(name) not in ("device", "browser")


def names_a_line(name: object) -> bool:
    return bool(_COUNTER.search(simplified(name)))


def _is_among(name: object, known: str) -> bool:
    path = _path(name)
    keys = [simplified(name), *(("".join(path), path[1]) if path else ())]
    return any(key in known.split() and key[-1] != "s" for key in keys)  # "orders" counts them


def could_be_user(name: object) -> bool:
    """False for what plainly describes an item."""
    return not re.search(
        r"year|genre|price|author|director|publisher|brand|categ|ur[il]$|link|tags?$|shel|isbn|"
        r"review$|comment|notes?$|pages|seller|vendor|type$|kind|format|status",
        simplified(name),
    )


def could_be_rating(name: object) -> bool:
    return not _NOT_A_RATING.search(simplified(name))


@dataclass(frozen=True)
class Export:
    name: str = ""
    known_by: Sequence[str] = ()
    speaks: Sequence[str] = ()
    columns: dict[str, str] = field(default_factory=dict)
    statuses: dict[str, str] = field(default_factory=dict)
    events: dict[str, str] = field(default_factory=dict)
    guest: str | None = None
    is_catalogue: bool = False
    cells: dict[str, dict[str, str]] = field(default_factory=dict)
    rules: dict[str, list[Condition]] = field(default_factory=dict)
    sources: Sequence[str] = ()


_TABLE = tomllib.loads(files("cfgraph.data.formats").joinpath("exports.toml").read_text("utf-8"))
_EXPORTS = [Export(name, **facts) for name, facts in _TABLE.items()]


def export_with(texts: Sequence[str], signs: str = "known_by") -> Export:
    """The export with these column names, or that `speaks` these words; else a nameless one."""
    lines = "\n".join([*texts, *map(simplified, texts)])
    for export in _EXPORTS:
        patterns = getattr(export, signs)
        if patterns and all(re.search(f"^({each})$", lines, re.M) for each in patterns):
            return export
    return Export()


def catalogue_export(names: Sequence[str]) -> Export:
    """The export whose catalogue has these columns beside its ids."""
    export = export_with([*names, "sku"])
    return export if export.is_catalogue else Export()


def is_spoken(word: str) -> bool:
    """Whether some export is known by this status, or has a meaning of its own for it."""
    return any(
        word in export.statuses or any(re.fullmatch(each, word) for each in export.speaks)
        for export in _EXPORTS
    )
