"""The HTTP server. Start at `app.py`.

It may import `evaluation` and the packages before it.
"""
