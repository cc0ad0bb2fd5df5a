"""What each item is worth to the shop, for lists that are ranked by chance times value."""

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.data.catalogue.offers import list_prices
from cfgraph.data.catalogue.table import take_cells
from cfgraph.data.ratings import Ratings


def item_prices(ratings: Ratings) -> Floats | None:
    """The catalogue's price of each item, else the export's, else NaN. None if none has one."""
    texts = ratings.items.texts
    prices = np.array([ratings.prices.get(text, np.nan) for text in texts])
    table = ratings.table
    if table is not None:
        listed = take_cells(list_prices(table), table.items.find(texts))
        prices = np.where(listed > 0, listed, prices)
    return None if np.isnan(prices).all() else prices
