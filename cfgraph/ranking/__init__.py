"""From scores to each user's list. Start at `ranker.py`, and then `pipeline.py`.

It may import `bounds` and the packages before it.
"""
