"""A shop's table of items: its cells, variants, stock, prices and words.

It may import `base` and the rest of `data`.
"""
