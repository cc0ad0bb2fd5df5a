"""Holding a control group back from a mailing, and measuring what the mailing changed."""
