"""Ids, the item catalogue, users' histories, and splits of them."""
