"""Hiding rows, and replaying on the rest the very code that serves.

It may import the rest of `ranking` and the packages before it.
"""
