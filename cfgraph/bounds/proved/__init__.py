"""Bounds that are theorems: they measure a learner, apply a formula, and test its premises.

Start at `transductive.py`. It may import the rest of `bounds` and the packages before it.
"""
