"""How much a quantity differs between data sets, beyond what each one's own uncertainty explains."""

from typing import Any

import numpy as np
import polars as pl
from scipy import special

from logitbook.analysis.intervals import ESTIMATE, critical_t
from logitbook.analysis.jackknife import ALPHA

_TOO_ALIKE = "tau has no interval, as the data sets agree more closely than their errors would allow"
SPREAD = {
    **ESTIMATE,
    **dict.fromkeys(["tau", "tau_low", "tau_high", "i_squared", "prediction_low", "prediction_high"], pl.Float64),
}


def random_effects(estimates: np.ndarray, errors: np.ndarray) -> dict[str, Any]:
    """The mean over a population of data sets, their standard deviation tau, and where a new one would fall.

    Tau is Paule and Mandel's, with the Q-profile interval. The mean's interval is Hartung and Knapp's, never narrower
    than the plain one.
    """
    from scipy import optimize

    n, variances = len(estimates), np.maximum(errors**2, 1e-12)
    if n < 3:
        return {"n": n, "n_clusters": n, "reason": "it needs three data sets with a bounded interval"}

    def fit(between: float) -> tuple[float, float, float]:
        """(Mean, its variance, Cochran's Q)"""
        weights = 1 / (variances + between)
        mean = float(np.average(estimates, weights=weights))
        return mean, 1 / weights.sum(), float(weights @ (estimates - mean) ** 2)

    def between_at(q: float) -> float:
        return optimize.brentq(lambda value: fit(value)[2] - q, 0, np.var(estimates) * n / q) if fit(0)[2] > q else 0.0

    between, low, high = map(between_at, [n - 1, *special.chdtri(n - 1, [ALPHA / 2, 1 - ALPHA / 2])])
    mean, variance, _ = fit(between)
    limits = {"tau_low": low**0.5, "tau_high": high**0.5}
    margin, reach = critical_t(n - 1) * variance**0.5, critical_t(n - 2) * (between + variance) ** 0.5
    return {
        **{"estimate": mean, "ci_low": mean - margin, "ci_high": mean + margin, "se": variance**0.5},
        **{"n": n, "n_clusters": n, "ci_method": "random effects, Hartung-Knapp"},
        "tau": between**0.5,
        **(limits if high else dict.fromkeys(limits) | {"reason": _TOO_ALIKE}),
        **{
            "i_squared": 1 - (n - 1) / max(fit(0)[2], n - 1),
            "prediction_low": mean - reach,
            "prediction_high": mean + reach,
        },
    }
