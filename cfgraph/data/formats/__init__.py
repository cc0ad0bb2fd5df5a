"""From bytes to a `Table` of cells: text, JSON, Parquet, workbooks, numbers and dates.

It may import `base` and `data`, but not `data.reading`.
"""
