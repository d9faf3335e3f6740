"""Replicates: repeats of a whole experiment on the same items, such as one for each template and seed.

Rows may have a column `replicate`. It is null where nothing was drawn, as in a zero-shot trial.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import polars as pl

from logitbook.analysis.jackknife import Jackknife, Shifts, Units


def as_replicates(seeds: pl.Series, items: pl.Series) -> pl.Series:
    """A table's seeds, or nulls where most have one item: then they seed single draws, and repeat no experiment."""
    rows = pl.DataFrame({"seed": seeds.cast(pl.String), "item": items})
    sizes = rows.group_by("seed").agg(pl.col("item").n_unique())["item"]
    return rows["seed"] if (sizes > 1).sum() > len(sizes) / 2 else rows["seed"].clear(len(rows))


def mean_of_replicates(
    statistic: Callable[[np.ndarray, Units], Jackknife], replicates: np.ndarray, units: Units
) -> Jackknife:
    """`statistic` takes one replicate's row numbers and units.

    Without a cluster, a replicate weighs as much as is left of it. So a seed's replicates drop out with the seed, and
    a plain mean in a balanced design has the same spread as when it is pooled.
    """
    order = replicates.argsort(kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(replicates[order])) + 1)
    parts = [statistic(rows, own) for rows, own in zip(members, units.split(members), strict=True)]
    if (count := len(parts)) == 1:
        return parts[0]
    n = sum(part.n for part in parts)
    if reasons := [part.undefined for part in parts if part.undefined]:
        return Jackknife(np.nan, n, undefined=f"{reasons[0]}, in {len(reasons)} of {count} replicates")

    value, shifts = sum(part.value for part in parts) / count, {}
    for way, ids in units.ways().items():
        own = [part.shifts[way] for part in parts]
        lost = np.concatenate([np.unique(ids[rows], return_counts=True)[1] / len(rows) for rows in members])
        within = np.where(lost < 1, np.concatenate([one.values for one in own]), 0)
        between = np.repeat([value - part.value for part in parts], [len(one.values) for one in own])
        clusters, places = np.unique(np.concatenate([one.clusters for one in own]), return_inverse=True)
        with np.errstate(all="ignore"):
            moved = np.bincount(places, (1 - lost) * within + lost * between) / (count - np.bincount(places, lost))
        shifts[way] = Shifts(clusters, moved)
    # The imagined observations are added once, and not to each replicate.
    pull, floor = sum(part.pull for part in parts) / count**2, sum(part.floor for part in parts) / count**3
    return Jackknife(value, n, shifts, None, pull, floor)


def on_shared_trials(levels: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    """Each level's rows of the items that all have, in the replicates in which all have them.

    Otherwise a template that is missing at one level would pass for an effect of that level.
    """
    replicated = {n: rows for n, rows in enumerate(levels) if "replicate" in rows and rows["replicate"].count()}
    kept = dict(zip(replicated, _in_common(list(replicated.values()), ["unit", "replicate"]), strict=True))
    matched = [kept.get(n, rows) for n, rows in enumerate(levels)]
    return matched if len(kept) == len(levels) else _in_common(matched, ["unit"])


def _in_common(levels: list[pl.DataFrame], keys: list[str]) -> list[pl.DataFrame]:
    if all(rows[key].equals(levels[0][key]) for rows in levels for key in keys):  # Usually they match, row for row.
        return levels
    shared = reduce(
        lambda kept, rows: kept.join(rows, keys, "semi", nulls_equal=True), levels[1:], levels[0][keys].unique()
    )
    return [rows.join(shared, keys, "semi", nulls_equal=True, maintain_order="left") for rows in levels]
