"""Comparing further rows with those that a model holds."""

import numpy as np

from cfgraph.base.arrays import Flags, Indices
from cfgraph.data.histories import Histories, holds
from cfgraph.data.ids import Vocabulary
from cfgraph.data.ratings import Ratings


def unseen_pairs(train: Ratings, test: Ratings) -> Flags:
    """Which entries of the test matrix the training one lacks."""
    asked = test.pairs()
    return ~holds(Histories.of(train).at_least(train.meaning.taken_from), asked.user, asked.item)


def extended_items(known: Vocabulary, further: Vocabulary) -> tuple[Vocabulary, Indices]:
    """Room for both, and each further item's index in it. Unknown items follow the known ones."""
    items = known.find(further.texts)
    items[items < 0] = len(known) + np.arange((items < 0).sum())
    return Vocabulary.counting(len(known) + len(items)), items
