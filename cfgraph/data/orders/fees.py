"""Telling postage, fees and bookkeeping lines from products."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from cfgraph.base.arrays import Flags
from cfgraph.data.ids import Vocabulary

# Words that name nothing else, and words that may also be the title of a film or a book.
_PLAIN_FEE = (
    "postage|shipping|carriage|fees?|surcharge|gratuity|vat|versand(kosten)?|porto|pfand|"
    "livraison|envío"
)
_POSSIBLE_FEE = (
    "freight|delivery|charges?|commission|discount|adjust(ment)?|deposit|samples|tip|tax|"
    "handling|gift ?wrap(ping)?"
)
_FEE = f"{_PLAIN_FEE}|{_POSSIBLE_FEE}"
_BESIDE_A_FEE = (
    "and|&|free|standard|express|next|day|flat|rate|bank|service|amazon|dotcom|cod|uk|eu|"
    "international|domestic|packing|packaging|protection|insurance|costs?|bad|debt|card|payment|"
    r"priority|extra|line|item|code|sales|frais de|gastos de|[\d.,]+ ?%|\d+[.,]\d\d"
)
_ONLY_SUCH_WORDS = (
    rf"(?i)^manual$|^(({_BESIDE_A_FEE}|manual)[ _-]+)*({_FEE})"
    rf"([ _(:-]+({_FEE}|{_BESIDE_A_FEE}))*\)?$"
)
_TWO_WORDS = (
    rf"(?i)\b({_PLAIN_FEE})\b|({_FEE})[ _-]+({_FEE}|costs?)|(standard|express|day) delivery"
)
_RARE_FORM = 0.02  # a code without digits stands out where fewer items than this have one
_USUAL = 0.2  # a line that this share of customers have, and half as many as the best-seller


def fees_among(items: Vocabulary, titles: Mapping[str, str], matrix: csr_array) -> Flags:
    """The items whose whole name, or whose code, is that of a fee.

    A name such as "Delivery" is not enough. Its code must also stand out from the products' codes,
    or it must be on far more bills than a product is.
    """
    ids = pa.array(items.texts, pa.string())
    names = pa.array([titles.get(text, "").strip() or text for text in items.texts], pa.string())

    def matching(texts: pa.Array, pattern: str) -> Flags:
        return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)

    is_named = matching(names, _ONLY_SUCH_WORDS)
    is_word = ~matching(ids, r"\d")
    are_codes = 2 * matching(ids, r"\s").sum() < len(items)  # and not titles
    has_odd_code = is_word & are_codes & (is_word.sum() <= max(_RARE_FORM * len(items), 1))
    buyers = np.bincount(matrix.indices, minlength=len(items))
    most_bought = buyers[~is_named].max(initial=0)
    is_usual = buyers >= max(_USUAL * matrix.shape[0], most_bought / 2)
    is_certain = matching(names, _TWO_WORDS) | is_usual | has_odd_code
    return (is_named & is_certain) | (has_odd_code & matching(ids, rf"(?i)^({_PLAIN_FEE})$"))
