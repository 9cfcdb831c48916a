"""The Gamma tail in logarithms, where it stays finite however small the probability."""

import math

from spotmark.arrays import kernel


@kernel
def log_gamma_tail(shape: int, total: float) -> float:
    """ln P(Gamma(shape, 1) >= total), for a whole-number shape.

    That is the chance that a Poisson count of mean `total` is below `shape`. The Poisson terms
    are summed outward from `shape`, on whichever side they shrink.
    """
    if shape == 0 or total <= 0:
        return 0.0
    log_edge = (shape - 1) * math.log(total) - total - math.lgamma(shape)
    term, series = 1.0, 1.0
    if total >= shape:
        for count in range(shape - 1, 0, -1):
            term *= count / total
            series += term
            if term < 1e-18:
                break
        return log_edge + math.log(series)
    count = shape
    while term >= 1e-18:
        count += 1
        term *= total / count
        series += term
    return math.log1p(-math.exp(log_edge) * total / shape * series)
