"""Measuring models on hidden rows: `evaluate`, `audit` and `report`.

It may import `recommender` and the packages before it.
"""
