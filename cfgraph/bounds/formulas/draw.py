"""Evidence that some items are no uniform draw, from a trait that all the items have."""

import numpy as np

from cfgraph.base.arrays import Flags, Floats

# λ, per standard deviation of the trait: from a slight lean of many users to one user's favourites.
_SIZES = np.array([0.03, 0.1, 0.25, 0.6, 1.5, 4.0])
TILTS = np.concatenate([_SIZES, -_SIZES])
# A trait is rounded to these levels, so the cost is one pass over the items.
_STEP = 0.25  # standard deviations
_LEVELS = _STEP * np.arange(-12, 13)
_WEIGHTS = np.exp(np.outer(TILTS, _LEVELS))


def log_evidence(trait: Floats, is_drawn: Flags) -> Floats:
    """For each λ of `TILTS`: ln of exp(λ Σ_drawn x) / (mean exp(λx))^m, where x is the trait.

    If the m items are a uniform draw and the trait was fixed before it, that ratio has an
    expectation of at most 1 (Hoeffding, 1963, theorem 4). So have its means over λ and over traits,
    and its products over independent users. A positive λ finds items with a high trait.
    """
    spread = trait.std()
    if spread <= 1e-9 * np.abs(trait).max():
        return np.zeros(len(TILTS))
    standard = (trait - trait.mean()) / spread
    if 2 * is_drawn.sum() > len(trait):  # the rest is a uniform draw too, and says more
        is_drawn = ~is_drawn
        standard = -standard
    level = np.rint((standard.clip(_LEVELS[0], _LEVELS[-1]) - _LEVELS[0]) / _STEP).astype(int)
    shares = np.bincount(level, minlength=len(_LEVELS)) / len(trait)
    return TILTS * _LEVELS[level[is_drawn]].sum() - is_drawn.sum() * np.log(_WEIGHTS @ shares)


def log_mean(logs: Floats) -> float:
    return float(np.logaddexp.reduce(logs, axis=None) - np.log(logs.size))
