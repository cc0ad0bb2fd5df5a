"""The column names that data sets and shop exports use, best first within each role."""

import re
import unicodedata

_ID_ENDINGS = ("id", "key", "no", "nr", "number", "code", "idx", "index", "uuid", "", "s")


def _ids(stems: str, more: str) -> list[str]:
    names = [stem + ending for ending in _ID_ENDINGS for stem in stems.split()]
    return [*names, *(f"id{stem}" for stem in stems.split()), *more.split()]


# Each role has tiers. Two columns in the best tier that is present are ambiguous.
_TIERS: dict[str, list[list[str]]] = {
    "user": [
        _ids(
            "user customer client reviewer visitor household member shopper buyer cust person "
            "rater subscriber listener player reader student account profile consumer kunde "
            "kunden benutzer nutzer utilisateur cliente usuario klant",
            "uid cid customeruniqueid userpseudoid distinctid kundennummer",
        ),
        ["username", "customername", "email", "customeremail", "emailaddress", "reviewername"],
        _ids("session author basket cart", "profilename"),
    ],
    "item": [
        _ids(
            "item product movie book article artist track song film anime business joke recipe "
            "game app video place venue location content news course beer restaurant prod "
            "artikel produkt produit producto articulo",
            "iid pid sku stockcode asin isbn isbn13 upc ean gtin barcode lineitemsku productsku "
            "itemsku variantsku skuid artikelnummer",
        ),
        ["parentasin", "variantid"],
    ],
    "title": [
        ["title", "productname", "itemname", "lineitemname", "producttitle", "itemtitle"],
        ["movietitle", "booktitle", "moviename", "artistname", "trackname"],
        ["description", "productdescription", "itemdescription", "name"],
    ],
    "rating": [
        ["rating", "ratings", "stars", "star", "starrating", "bookrating", "userrating"],
        ["overall", "reviewscore", "reviewrating", "reviewoverall", "overallrating", "myrating"],
        ["score", "grade", "vote", "rate", "bewertung", "sterne", "note", "nota", "calificacion"],
        ["like", "liked", "likes", "label", "preference", "feedback", "thumbs", "recommended"],
    ],
    "quantity": [
        ["quantity", "qty", "lineitemquantity", "quantityordered", "orderquantity", "units"],
        ["count", "counts", "plays", "playcount", "listencount", "listens", "clicks", "views"],
        ["purchases", "visits", "weight", "frequency", "menge", "anzahl", "quantite", "cantidad"],
    ],
    "time": [
        ["timestamp", "datetime", "unixreviewtime", "invoicedate", "transactiontimestamp", "ts"],
        ["date", "orderdate", "createdat", "eventtime", "ratedat", "reviewdate", "purchasedate"],
        ["time", "reviewtime", "transactiondate", "transactiondt", "tdat", "datum", "fecha"],
    ],
}
_RANKS = {
    name: (role, rank)
    for role, tiers in _TIERS.items()
    for rank, tier in enumerate(tiers)
    for name in tier
}
# Beside a user's column. Without one, "basket" or "session" is the user.
_ORDERS = _ids(
    "order invoice transaction basket cart receipt ticket checkout session bestellung rechnung "
    "commande pedido",
    "bestellnummer rechnungsnummer ordername orderref orderreference",
)
_NOT_A_RATING = re.compile(
    r"(id|key|no|nr|number|code|index|idx)$|^unnamed|^column\d|price|amount|total|cost|revenue"
    r"|sales|spen[dt]|disc|tax|qty|quantity|count|play|click|view|hour|minute|second|duration"
    r"|time|year|month|week|day|age$|order|invoice|position|rank|store|zip|event|categ|helpful"
    r"|^row|^line|^$|^level\d"
)


def simplified(name: object) -> str:
    plain = unicodedata.normalize("NFKD", str(name).lower())
    typed = re.sub(r":(token|float)$|\s*[(\[].*[)\]]\s*$", "", plain)  # units; RecBole's types
    return re.sub(r"[\W_]", "", typed)


def role_of(name: object) -> tuple[str, int] | None:
    """The role that a column name suggests and its tier, the lowest being the surest."""
    key = simplified(name)
    if key in _RANKS:
        return _RANKS[key]
    if re.search(r"(date|timestamp|datetime|(ed|paid)at)$", key) and not re.search(
        r"birth|update|release|ship|deliver|sign|expir|cancel|candidate", key
    ):
        return "time", 9
    if key.endswith("rating") and not re.match(r"av|mean|num|total", key):
        return "rating", 9
    return None


def names_an_order(name: object) -> bool:
    key = simplified(name)
    return key in _ORDERS and not key.endswith("s")  # "orders" counts them


def could_be_rating(name: object) -> bool:
    return not _NOT_A_RATING.search(simplified(name))
