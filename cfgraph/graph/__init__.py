"""The item graph, which is built once for all users. Start at `item_graph.py`.

`view.py` shows it to a learner without one user. It may import `base` and `data`.
"""
