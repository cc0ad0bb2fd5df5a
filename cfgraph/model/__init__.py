"""The frozen `Model` that a fit gives, and the `Engine` that answers every question with it.

It may import `shop` and the packages before it.
"""
