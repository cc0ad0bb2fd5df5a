"""Finding answers that are only the predictions again, as from a form that was filled in advance.

They would prove an error of nearly zero. An honest answer can equal a rounded prediction too, so
the matches are counted against what chance allows.
"""

import numpy as np
from scipy.special import bdtrc

from cfgraph.base.arrays import Flags, Floats
from cfgraph.bounds.calibrated.hidden_errors import HiddenErrors
from cfgraph.data.scale import Scale

_MOST_DECIMALS = 7  # what a spreadsheet keeps
# Honest errors spread over at least this share of the scale. Real ones spread over half of it.
_LEAST_SPREAD = 0.05
_FEWEST_MISSES = 0.1  # of a whole number, as a share of those in calibration
_FALSE_ALARM = 1e-6  # a refusal has no way around it, so it must be rare


def count_copies(
    predictions: Floats, answers: Floats, scale: Scale, hidden: HiddenErrors | None
) -> int:
    """How many answers repeat their prediction, or 0 where chance explains those that do.

    Whole numbers are what honest users give too. They are judged by how often the `hidden` ratings
    of calibration were predicted that well.
    """
    is_given = ~np.isnan(answers)
    predictions = predictions[is_given]
    answers = answers[is_given]
    # A prediction that is clipped to the scale, or is one of its stars, may well be exactly right.
    is_star = 2 * answers == np.round(2 * answers)
    is_round = predictions == np.round(predictions, 2)
    copies = 0
    for decimals in range(1, _MOST_DECIMALS + 1):
        is_copy = _count_repeats(predictions, answers, decimals) & ~is_star & ~is_round
        chance = 10.0**-decimals / (_LEAST_SPREAD * scale.width)
        copies = max(copies, _beyond_chance(is_copy, chance))
    if hidden is not None and len(hidden.rating):
        usual = _count_repeats(hidden.prediction, hidden.rating, 0).mean()
        # Unrated items may be easier to predict than chosen ones, so allow for far fewer misses.
        chance = 1 - _FEWEST_MISSES * (1 - usual)
        copies = max(copies, _beyond_chance(_count_repeats(predictions, answers, 0), chance))
    return copies


def _count_repeats(predictions: Floats, answers: Floats, decimals: int) -> Flags:
    return np.isclose(answers, np.round(predictions, decimals), rtol=1e-7, atol=0)


def _beyond_chance(is_copy: Flags, chance: float) -> int:
    count = int(is_copy.sum())
    if count and bdtrc(count - 1, len(is_copy), min(chance, 1.0)) < _FALSE_ALARM:
        return count
    return 0
