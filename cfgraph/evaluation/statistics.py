"""Standard errors and confidence limits where each user contributes several observations."""

from scipy.special import betaincinv


def rate_limits(rate: float, size: float, tail: float) -> tuple[float, float]:
    """Clopper-Pearson limits, each missed with probability `tail`, for an effective sample size."""
    events, others = rate * size, (1 - rate) * size
    low = betaincinv(events, others + 1, tail) if events > 1e-9 else 0.0
    high = betaincinv(events + 1, others, 1 - tail) if others > 1e-9 else 1.0
    return float(low), float(high)
