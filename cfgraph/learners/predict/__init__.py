"""Running any learner: preparing it on a graph, checking what it returns, predicting for a user.

It may import `base`, `data`, `graph`, `plugin` and the registry.
"""
