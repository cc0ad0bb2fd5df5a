"""What weighs a candidate's features, and how that is learned.

It may import the rest of `ranking` and the packages before it.
"""
