"""The second stage of ranking, which scores each candidate from its features.

`reranker.py` is the model: a small log-linear model (`blend.py`) that boosted trees may correct.
`sampling.py` draws training examples from the backtest, `training.py` fits the model to them, and
`validation.py` scores the backtest's lists out of sample. It may import the rest of `ranking` and
the packages before it.
"""
