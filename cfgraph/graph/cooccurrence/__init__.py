"""Which items go together in histories, orders and sequences, and what is popular.

It may import `base`, `data` and the rest of `graph`.
"""
