"""Adapters for implicit, Surprise and LensKit, and the work on Dask."""
