"""From rows to a `Model`: options, tuning and calibration. Start at `fit.py`.

It may import the rest of `model` and the packages before it.
"""
