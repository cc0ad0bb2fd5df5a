"""Model files: the container, the current format, and a migration for each earlier one.

It may import the rest of `model` and the packages before it.
"""
