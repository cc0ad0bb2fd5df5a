"""Comparing a mailing with its control group.

It may import `ranking` and the packages before it.
"""
