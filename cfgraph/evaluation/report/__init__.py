"""The HTML report.

It may import the rest of `evaluation` and the packages before it.
"""
