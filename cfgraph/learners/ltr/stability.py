"""How far one swapped rating can move a prediction (Cortes et al., with corrected coefficients)."""

import math


def kernel_stability(
    kappa_squared: float, reach: float, c: float, m: int, c_pseudo: float = 0.0, u: int = 1
) -> float:
    """The score stability of LTR: 2AMκ² (C/m + C'/u) + κ β_loc √C' / 2, A = 1 + κ√(C + C').

    `reach` is M. One swap can move every pseudo-target, so β_loc takes its worst case, 2M.
    """
    kappa = math.sqrt(kappa_squared)
    a = 1 + kappa * math.sqrt(c + c_pseudo)
    swapped = 2 * a * reach * kappa_squared * (c / m + c_pseudo / u)
    return swapped + kappa * reach * math.sqrt(c_pseudo)


def penalty_stability(gap: float, reach: float, rated: float, unrated: float, m: int) -> float:
    """The score stability of argmin hᵀQh + (h - y)ᵀC(h - y), where Q ≥ gap on the allowed h.

    C holds `rated` on S and `unrated` elsewhere. Subtracting the optimality conditions for two
    samples gives (Q + C) Δh = Δ(Cy) - ΔC h', and ‖h'‖_C ≤ ‖y'‖_C. For C = μI this is Theorem 14.
    Otherwise it avoids that theorem's norm of an asymmetric inverse, and λ_max(Q).
    """
    least = min(rated, unrated)
    moved = math.sqrt(2) * rated + abs(rated - unrated) * math.sqrt(m * rated / least)
    return reach * moved / (gap + least)
