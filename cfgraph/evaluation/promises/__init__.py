"""`audit`: each promise beside what happened on hidden rows.

It may import the rest of `evaluation` and the packages before it.
"""
