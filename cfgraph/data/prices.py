"""One price for each item, from the lines that it was sold on."""

import numpy as np
import pandas as pd

from cfgraph.data.lines import Lines

_LATEST = 15  # lines, whose median follows a new price but not one discount or typing error


def usual_prices(lines: Lines) -> dict[str, float]:
    """By the text of each id. Guests may pay other prices, and count only for their own items."""
    of_guests = usual_prices(lines.guests) if lines.guests else {}
    if lines.price is None:
        return of_guests
    sold = latest_sales(lines)
    medians = pd.Series(sold.price).groupby(sold.item).median()
    return of_guests | dict(zip(lines.items.texts[medians.index], medians.tolist(), strict=True))


def latest_sales(lines: Lines) -> Lines:
    """The lines that decide the prices, in their order. Those of several files can be joined."""
    is_latest = np.zeros(len(lines), bool)
    if lines.price is not None:
        rows = np.flatnonzero(lines.price > 0)
        if lines.time is not None:
            rows = rows[np.argsort(lines.time[rows], kind="stable")]
        is_latest[pd.Series(rows).groupby(lines.item[rows]).tail(_LATEST).to_numpy()] = True
    return lines.only(is_latest)
