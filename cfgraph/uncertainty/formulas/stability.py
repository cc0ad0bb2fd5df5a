"""The stability bound of Cortes, Mohri, Pechyony and Rastogi."""

import math


def stability_slack(beta: float, loss_range: float, m: int, u: int, delta: float) -> float:
    """Theorem 8: R_U ≤ R_S + β + (2β + Λ (m + u)/(mu)) sqrt(α ln(1/δ) / 2).

    β is the cost stability, and S a uniform draw of m among the m + u items.
    """
    alpha = m * u / (m + u - 0.5) / (1 - 1 / (2 * max(m, u)))
    swing = 2 * beta + loss_range * (m + u) / (m * u)
    return beta + swing * math.sqrt(alpha * math.log(1 / delta) / 2)
