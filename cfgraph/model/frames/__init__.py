"""The caller's own ids going in, and DataFrames coming out.

It may import the rest of `model` and the packages before it.
"""
