"""Adapters for implicit, Surprise and LensKit, and fitting on Dask.

It may import `evaluation` and the packages before it.
"""
