"""The graph filters that score items from purchases and clicks.

It imports only `cfgraph.plugin` and other learners.
"""
