"""Lists for ratings and likes, with their intervals and bounds.

It may import the rest of `ranking` and the packages before it.
"""
