"""Local transductive regression, the default for ratings, with its stability coefficient.

It imports only `cfgraph.plugin` and other learners.
"""
