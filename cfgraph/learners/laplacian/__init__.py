"""Learners that smooth ratings with the graph's Laplacian: `laplacian`, `cm`, `llreg` and `gmf`.

It imports only `cfgraph.plugin` and other learners.
"""
