"""Free text as vectors."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Floats, compact
from cfgraph.data.catalogue.table import tags_of

# Chinese and Japanese have no spaces, so there each character is a word.
_WORD = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]{2,}"
_TOPICS = 128


def word_vectors(texts: Sequence[str]) -> csr_array:
    """TF-IDF, with rows of unit length."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    words = TfidfVectorizer(token_pattern=_WORD, strip_accents="unicode", sublinear_tf=True)
    try:
        return compact(words.fit_transform(texts))
    except ValueError:  # no word at all
        return compact(csr_array((len(texts), 1)))


def topics(words: csr_array) -> Floats:
    """The leading directions of the texts, at unit length."""
    from sklearn.decomposition import TruncatedSVD

    if words.shape[1] <= _TOPICS:
        return words.toarray()
    found = TruncatedSVD(min(_TOPICS, words.shape[0]), random_state=0).fit_transform(words)
    return found / np.maximum(np.linalg.norm(found, axis=1, keepdims=True), 1e-12)


def is_prose(distinct: Sequence[str], rows: int) -> bool:
    """Whether a column's cells are free text, and not categories."""
    if any("|" in text or text.startswith(("['", '["', "[{")) for text in distinct[:200]):
        return False
    tags = [tag for text in distinct for tag in tags_of(text)]
    if len(tags) > len(distinct) and len(set(tags)) <= len(tags) / 2:
        return False  # tags recur in other lists, while the clauses of sentences do not
    words = sum(len(text.split()) for text in distinct) / max(len(distinct), 1)
    return words > 5 or (len(distinct) > 0.5 * rows and (words > 1.2 or rows > 20))
