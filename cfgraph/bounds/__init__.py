"""How wrong a learner's predicted ratings may be. A `Bound` is one such statement.

It may import `base`, `data`, `graph`, `plugin` and `learners`.
"""
