"""Learners that label by cutting the graph: `mst` and `mincut`.

It imports only `cfgraph.plugin` and other learners.
"""
