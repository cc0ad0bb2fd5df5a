"""What a shop is told about its lists: floors on their hits, and the lift of a mailing.

It may import `ranking` and the packages before it.
"""
