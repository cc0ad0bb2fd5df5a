"""A live shop's log of events, item changes and forgotten users, and a model that follows it.

The model stays frozen. Answers lay the log over it, and an update takes the log in.
"""
