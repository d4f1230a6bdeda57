"""The perplexity search: a Gaussian bandwidth for each row, and with it the conditional P."""

from typing import Any

import numpy as np

from bigtsne.kernels.compiler import LANES, helper, kernel
from bigtsne.kernels.lanes import count, first, least, load, minimum, splat, store, total, where
from bigtsne.kernels.maths import HUGE, Array, exp2, f4, padded

TOLERANCE = 1e-4  # of the entropy, in nats
LN2 = np.log(2.0)


@helper
def _weigh(gaps: Any, k: int, beta: float, weights: Any) -> Any:
    """Write 2^(-beta * gap); return the sum, the entropy and its slope against -log(beta)."""
    s0 = s1 = s2 = splat(0.0)
    for j in range(0, k, LANES):
        v = minimum(load(gaps, j) * beta, 64.0)
        w = where(first(k - j), exp2(0.0 - v), 0.0)
        store(weights, j, w)
        s0, s1, s2 = s0 + w, s1 + w * v, s2 + w * v * v
    mass = np.float64(total(s0))
    mean = total(s1) * LN2 / mass
    return mass, np.log(mass) + mean, total(s2) * LN2 * LN2 / mass - mean * mean


@kernel
def _calibrate(square: Any, perplexity: float, share: float, p: Any, sigma: Any, gaps: Any, weights: Any) -> None:
    k, target = square.shape[1], np.log(perplexity)
    for i in range(len(square)):
        for j in range(k):
            gaps[j] = square[i, j]
        lows, sums, ties = splat(HUGE), splat(0.0), 0
        for j in range(0, k, LANES):
            lows = minimum(lows, where(first(k - j), load(gaps, j), HUGE))
        for j in range(0, k, LANES):
            gap = where(first(k - j), load(gaps, j) - least(lows), 0.0)
            store(gaps, j, gap)
            sums += gap * (1 / k)
            ties += count(~(0.0 < gap) & first(k - j))
        # Newton steps on log(beta), inside a bracket that bisection falls back on.
        low, high, stride = -87.0, 87.0, 1.0
        at = high if ties >= perplexity else min(max(np.log(6.0 / total(sums)), low), high)
        mass, entropy = 1.0, 0.0
        for _ in range(100):
            mass, entropy, slope = _weigh(gaps, k, np.exp(at), weights)
            if abs(entropy - target) < TOLERANCE or ties >= perplexity:
                break
            low, high = (at, high) if entropy > target else (low, at)
            step = (entropy - target) / max(slope, 1e-12)
            if abs(step) > stride:
                step, stride = np.copysign(stride, step), 2 * stride
            at = at + step if low < at + step < high else (low + high) / 2
        reached = abs(entropy - target) < TOLERANCE and ties < perplexity
        sigma[i] = np.sqrt(0.5 / (np.exp(at) * LN2)) if reached else np.nan
        for j in range(k):
            p[i, j] += weights[j] * f4(share / mass)


def conditional(square: Array, perplexities: tuple[float, ...]) -> tuple[Array, Array]:
    """P(j|i) from squared distances, averaged over the perplexities, and sigma for each of them.

    Sigma is NaN where ties leave no bandwidth that reaches the target; the tied rows then share the weight.
    """
    p, sigma = np.zeros(square.shape, f4), np.empty((len(perplexities), len(square)))
    scratch = np.zeros((2, padded(square.shape[1])), f4)
    for perplexity, out in zip(perplexities, sigma, strict=True):
        _calibrate(square, float(perplexity), 1 / len(perplexities), p, out, *scratch)
    return p, sigma
