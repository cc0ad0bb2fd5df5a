"""Floors: how often a list of purchases or clicks is promised to hold a hit.

It may import `ranking` and the packages before it.
"""
