"""The transductive learners, which complete one user's ratings over the graph.

Each folder but `predict` is a family of them, and imports only `cfgraph.plugin`, as anyone's plugin
does. `built_in.py` registers them, and `registry.py` finds them by name.
"""
