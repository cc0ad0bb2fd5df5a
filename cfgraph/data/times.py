"""Times, which are whole nanoseconds since 1970."""

import pandas as pd

DAY = 86_400 * 10**9
NO_TIME = -(2**63)  # a row of a dated file that has no date, and so counts as the oldest
UNDATED = 2**63 - 1  # an entry of a request that came without a date, and so counts as the latest


def show_moment(moment: int) -> str:
    return str(pd.Timestamp(moment).floor("s")).removesuffix(" 00:00:00")
