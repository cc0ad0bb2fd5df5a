"""Fitting and serving on a Dask cluster, behind the option --scheduler."""

__all__: list[str] = []
