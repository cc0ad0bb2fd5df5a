"""Who rated or bought what: ids, lines as read, `Ratings`, histories, and the reading plan.

It may import `base`.
"""
