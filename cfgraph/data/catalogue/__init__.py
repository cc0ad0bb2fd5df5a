"""A shop's table of items: its cells, list prices, variants and words.

It may import `base` and the rest of `data`.
"""
