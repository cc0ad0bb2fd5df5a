"""The similarity kernel for ratings: its terms, and its exact, dense and low-rank forms.

It may import `base`, `data` and the rest of `graph`.
"""
