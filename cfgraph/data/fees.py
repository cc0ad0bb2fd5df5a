"""Telling postage, fees and bookkeeping lines from products."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from cfgraph.data.ids import Vocabulary

_FEE = (
    "postage|shipping|carriage|freight|delivery|fees?|charges?|surcharge|commission|discount|"
    "adjust(ment)?|deposit|samples|manual|tip|gratuity|vat|tax|handling|gift ?wrap(ping)?|"
    "versand(kosten)?|porto|pfand|livraison|envío"
)
_BESIDE_A_FEE = (
    "and|&|a|the|of|free|standard|express|next|day|flat|rate|bank|service|amazon|dotcom|cod|"
    "international|domestic|packing|packaging|protection|insurance|costs?|bad|debt|card|payment|"
    r"priority|extra|line|item|code|[\d.,%]+"
)
_ONLY_SUCH_WORDS = rf"(?i)^(({_BESIDE_A_FEE})[ _-]+)*({_FEE})([ _-]+({_FEE}|{_BESIDE_A_FEE}))*$"
_MOST = 30


def likely_fees(items: Vocabulary, titles: Mapping[str, str]) -> list[str]:
    """The items that are named as a fee is, or whose code has no digit where all others have."""
    ids = pa.array(items.texts, pa.string())
    named = pa.array([titles.get(text, "").strip() for text in items.texts], pa.string())
    found = pc.or_(*(pc.match_substring_regex(each, _ONLY_SUCH_WORDS) for each in (ids, named)))
    is_word = pc.invert(pc.match_substring_regex(ids, r"\d"))
    if titles and (pc.sum(is_word).as_py() or 0) < len(items) / 100:
        found = pc.or_(found, pc.and_(is_word, pc.match_substring_regex(named, f"(?i){_FEE}")))
    return ids.filter(found).to_pylist()[:_MOST]
