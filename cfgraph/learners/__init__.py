"""The transductive learners, which complete one user's ratings over the graph.

Each folder but `predict` is a family of them, and imports only `cfgraph.plugin`, as anyone's plugin
does. `registry.py` lists them, and finds them by name.
"""
