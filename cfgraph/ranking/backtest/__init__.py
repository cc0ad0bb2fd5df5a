"""Backtesting: hide some rows, serve lists from the rest, and compare them with what was hidden.

`splitter.py` chooses what to hide, `splits.py` divides the rows, and `queries.py` makes folds of
users from them. `replay.py` serves a fold with the code that serves requests, and `recorded.py`
keeps its scored candidates. It may import the rest of `ranking` and the packages before it.
"""
