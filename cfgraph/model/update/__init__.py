"""From a model to another: adding rows, forgetting users and exporting. Start at `update.py`.

It may import the rest of `model` and the packages before it.
"""
