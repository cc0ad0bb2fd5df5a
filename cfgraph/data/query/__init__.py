"""What a caller asks for: a `Request` as they put it, and the `Query` in a model's own indices.

It may import `base` and the rest of `data`.
"""
