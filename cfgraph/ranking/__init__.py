"""From scores to each user's top-N list, in three steps.

    1. `plan.py` retrieves candidates from several sources and computes their features.
    2. `reranker/` scores each candidate, with its probability of a hit where that can be measured.
    3. `ranker.py` takes the best, under the rules on variants, variety and new items.

`pipeline.py` holds what the first two have learned. `implicit.py` runs the steps for purchases and
clicks, and `ratings/` for ratings and likes. A *task* (`tasks.py`) is what a list predicts, and a
*hit* is a listed item that the user then takes. Throughout, `offered` is the request's
`ItemFilter`, and an *own* item is one that the user has taken before. This package may import
`bounds` and the packages before it.
"""
