"""The stability, Rademacher, sequential and conformal formulas, as pure functions of arrays.

It may import `base` and `data`, and knows no learner or model.
"""
