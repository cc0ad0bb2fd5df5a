"""Kinds of event, and how much interest each one shows."""

import re
from collections.abc import Mapping

from cfgraph.base.errors import CfgraphError, listed, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.ids import id_text
from cfgraph.data.orders.settling import WEIGHT_DIGITS

REFUND = "refund"
DECLINE = "dislike"
_REFUSALS = (
    r"dislik|dismiss|disinterest|uninterest|irrelevant|downvot|voted?down|thumbs?down|swiped?left"
    r"|leftswipe|hide|hidden|^hid$|^hat(e|ed)$|^block|block(ed)?$|blocklist|blacklist|^mute"
    r"|negativefeedback|feedbacknegative|^negative$|(show|see)(me)?(less|fewer)|lesslike|nothanks"
    r"|(not?|dont|doesnt|didnt|never|stop)(interest|like|want|show|recommend|relevant|forme)"
    r"|^reject(ed)?(item|product|recommendation)?$|^ban(ned)?$|nichtinteress|keininteresse"
    r"|gefälltmirnicht|ausblenden|ausgeblendet|pasintéress|aimepas|masquer|nomeinteresa|nomegusta"
    r"|ocultar"
)
_PURCHASES = (
    r"^payment$|purchas|^buy|bought|transaction|^order|order$|ordered|^sale|paid|^sold$"
    r"|^conver(sion|ted)$|^(ge|ver)?kauft?$|^bestell(t|ung)$|^achat$|^compra$|^acquisto$"
)
_UNFINISHED = (
    "fail|error|declin|denied|reject|abort|abandon|attempt|pending|unpaid|incomplete|unsuccess"
    "|expired|timeout|start|begin|initiat|intent|not(complet|finish|confirm|success|placed)"
)
# What a page put before the user, who chose none of it.
_SHOWN = (
    r"impression(?!.*click)|^(shown|displayed|served|exposure|exposed)|(shown|displayed|served)$"
    r"|^view(ed)?(item|product)?(list|promotion|searchresults?|category|collection)$"
    r"|(?<!wish)(?<!watch)(list|promotion|results?|category|collection|recommendations?)view(ed)?$"
)
_USES = "play|listen|watch|stream|read|download|install|like|rate|rating|review|booked"
# The first pattern that matches decides, so that "remove from cart" is no cart.
_KINDS = {
    REFUND: (r"refund|return|chargeback", 0.0),
    "removal ": (rf"^(un|undo|remove|cancel)({_REFUSALS}|block|mute)|({_REFUSALS})(undo|remov)", 0),
    DECLINE: (_REFUSALS, 0.0),
    "removal": (r"remov|delet|cancel|unlike|unfav|unsave|skip|undo", 0.0),
    "shown": (_SHOWN, 0.0),
    "view": (r"^(cart|basket|order)view|^view(ed)?(cart|basket|order)", 0.15),
    "cart ": (
        rf"(?=.*({_UNFINISHED}))(?=.*(purchas|buy|order|pay|paid|transact|checkout|sale))",
        0.5,
    ),
    "failure": (
        r"fail|error|(^no|^non|not|never|without)(purchas|buy|bought|order|sale|sold)",
        0.15,
    ),
    "wish": (r"wish|fav|save|bookmark|collect|watchlist|^star", 0.4),
    "purchase": (rf"{_PURCHASES}|checkoutcomplet", 1.0),
    "cart": (r"cart|basket|bag|checkout|payment|^atc$|warenkorb|panier|carrito|carrello", 0.5),
    "use": (rf"^({_USES})", 1.0),
    "view ": (
        r"view|click|^pv$|visit|detail|brows|open|look|select|seen|ansicht|angesehen|klick|^vue$|^vista$",
        0.15,
    ),
}
_DEFAULTS = {kind.strip(): weight for kind, (_, weight) in _KINDS.items()}
_ALMOST = 0.99  # of a purchase: a weight of 1 would mark the item as the user's own


def _plain(name: object) -> str:
    return re.sub(r"[\W_]", "", id_text(name).lower())


def kind_of(name: object, words: Mapping[str, str] | None = None) -> str | None:
    """`words` are the kinds of an export's own events."""
    text = _plain(name)
    if words and text in words:
        return words[text]
    if len(text) > 40:
        return None
    return next((k.strip() for k, (pattern, _) in _KINDS.items() if re.search(pattern, text)), None)


def weights_of(
    kinds: Mapping[str, str | None], chosen: Mapping[str, float], source: str
) -> dict[str, float]:
    """Each event's weight against a purchase's 1. `chosen` names events or their kinds."""
    given = {_plain(name): weight for name, weight in chosen.items()}
    for name, own in chosen.items():
        if own and kind_of(name) in (REFUND, DECLINE, "removal"):
            raise CfgraphError(
                f"{option('event_weight')} cannot make {quoted(name)} count as interest. Drop it."
            )
    tops = [w for name, w in given.items() if kind_of(name) == "purchase" and w]
    top = max(tops or [1.0, *(w for name, w in given.items() if kind_of(name) in (None, "use"))])

    def weight(name: str) -> float:
        kind = kinds[name]
        own = given.get(_plain(name), given.get(kind or ""))
        share = _DEFAULTS[kind or "view"] if own is None else own / top
        share = round(share, WEIGHT_DIGITS)
        return min(share, _ALMOST if kind in ("view", "wish", "cart", "shown") else 1.0)

    unknown = [name for name in kinds if kinds[name] is None and _plain(name) not in given]
    if unknown:
        notice(
            f"{source}: the events {listed(unknown, 6)} are of no known kind, so they count as "
            "views. In a log without purchases, the strongest kind counts as one. If one of these "
            f"is the purchase, say so with {option('event_weight', 'NAME=1')}."
        )
    if above := [name for name, own in chosen.items() if own > top]:
        notice(f"No event counts more than a purchase, so {listed(above)} counts just under one.")
    return {name: weight(name) for name in kinds}


def is_a_rating(name: object) -> bool:
    return bool(
        re.fullmatch(r"(item|product)?(rat(e|ed|ing)|review(ed)?)(item|product)?", _plain(name))
    )
