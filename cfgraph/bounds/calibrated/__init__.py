"""Intervals and bounds that are measured on hidden ratings, and their track record.

It may import the rest of `bounds` and the packages before it.
"""
