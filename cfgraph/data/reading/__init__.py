"""From a `Table` to `Ratings`: what each column and value means. Start at `read.py`.

It may import `base` and the rest of `data`.
"""
