"""Which order lines count: overlap, returns, far dates, fees, and usual titles and prices.

It may import `base` and the rest of `data`.
"""
