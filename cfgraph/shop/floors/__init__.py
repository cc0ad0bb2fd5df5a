"""Floors: lower limits on the hit rate of lists of purchases or clicks.

A floor says: of the users like this one who return, at least this share are expected to take a
listed item in their next visit. It is derived in four steps.

    1. At the fit, `record.py` keeps the backtest's scored candidates and outcomes.
    2. For a request, it rebuilds those lists under its rules and counts their hits.
    3. `regression.py` fits a Bayesian logistic regression to them, with drift between periods.
    4. `guarantees.py` takes the posterior's δ quantile for each served list as its floor.

So a floor is calibrated on the past, and is no theorem. `wording.py` puts it in words. This package
may import `ranking` and the packages before it.
"""
