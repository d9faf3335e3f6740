"""One regression for each group of a table's rows."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from logitbook.analysis.frames import PARTICIPANT_COLUMNS, column, find, free_name, with_versions_as_one_item
from logitbook.analysis.intervals import ESTIMATE, StudentT
from logitbook.analysis.regression.design import complete_rows, make_design, variables
from logitbook.analysis.regression.fixed import Fit, fit_fixed
from logitbook.analysis.regression.formula import Formula, parse_formula, shown, with_aliases
from logitbook.analysis.regression.held_out import held_out_gain
from logitbook.analysis.regression.mixed import fit_mixed
from logitbook.store.errors import InputError, require_known
from logitbook.store.text.names import ITEM_COLUMNS, normal

log = logging.getLogger(__name__)

FAMILIES = ("linear", "logistic")
GAIN = "held-out gain (nats a row)"
_COLUMNS = {
    "term": pl.String,
    **dict.fromkeys(["estimate", "ci_low", "ci_high", "se", "df", "p"], pl.Float64),
    **ESTIMATE,
    "converged": pl.Boolean,
}


def regress(
    formula: str,
    table: pl.DataFrame,
    family: str = "linear",
    cluster: Sequence[str] | None = None,
    by: Sequence[str] = (),
    baseline: str | None = None,
    seed: int = 0,
) -> pl.DataFrame:
    """One row for each term. Runs and models are fitted apart, unless the formula or the clusters name them."""
    require_known("family", [family], FAMILIES)
    formulas = [parse_formula(formula)]
    if baseline is not None:
        response = shown(formulas[0].fixed.partition("~")[0] + "~")
        formulas.append(parse_formula(baseline if "~" in with_aliases(baseline) else f"{response} {baseline}"))
    if any(one.random for one in formulas) and (family != "linear" or cluster or baseline):
        raise InputError("Random terms go with a linear model, with no --cluster or --baseline. Use one or the other.")

    table = with_versions_as_one_item(table)
    values = variables(table, formulas)
    units = formulas[0].groups or ([] if not cluster or list(cluster) == ["none"] else cluster)
    named = _named_clusters(table, units)
    used = {find(table, name) for name in [*values.columns, *units]}
    apart = [name for name in (find(table, "run"), find(table, "model")) if name and name not in used]
    if find(table, "model") in used and find(table, "run") in apart and _one_run_a_model(table):
        apart = []
    keys = [column(table, name) for name in dict.fromkeys([*apart, *by])]
    complete = complete_rows(pl.DataFrame({own.name: own for own in [*named, *values]}))
    if not complete.any():
        raise InputError("No row has all the values that the formula needs.")

    groups = pl.DataFrame([key.alias(f"key{index}") for index, key in enumerate(keys)] or {"key": complete})
    groups = groups.with_row_index("rows").filter(complete).group_by(groups.columns).agg("rows").sort(groups.columns)
    tables = []
    for rows in groups["rows"]:
        clusters = _usual_clusters(table, rows) if cluster is None and not named else [ids[rows] for ids in named]
        results = _results(formulas, values[rows], family, clusters, seed)
        found = pl.DataFrame(list(results), _COLUMNS).fill_nan(None)
        labels = [key[[rows[0]] * len(found)].alias(free_name(key.name, found.columns)) for key in keys]
        tables.append(pl.DataFrame([*labels, *found]))
    return pl.concat(tables)


def _one_run_a_model(table: pl.DataFrame) -> bool:
    pairs = pl.DataFrame([column(table, "run"), column(table, "model")])
    return pairs.n_unique() == column(table, "model").n_unique()


def _usual_clusters(table: pl.DataFrame, rows: pl.Series) -> list[pl.Series]:
    """The items, participants and seeds, where these rows have several. Rows that have none are one cluster."""
    usual = [find(table, *ITEM_COLUMNS), find(table, *PARTICIPANT_COLUMNS), find(table, "seed")]
    own = table.select(list(filter(None, [*usual, find(table, "dataset")])))
    if own.is_empty():
        return []
    found = [ids.cast(pl.String).fill_null("") for ids in _named_clusters(own[rows], list(filter(None, usual)))]
    return [ids for ids in found if 1 < ids.n_unique() < len(rows)]


def _named_clusters(table: pl.DataFrame, names: Sequence[str]) -> list[pl.Series]:
    chosen = [column(table, name) for name in dict.fromkeys(names)]
    return [_across_datasets(table, ids) if normal(ids.name) in ITEM_COLUMNS else ids for ids in chosen]


def _across_datasets(table: pl.DataFrame, ids: pl.Series) -> pl.Series:
    """Two data sets may number their items alike."""
    datasets = find(table, "dataset")
    return (
        (table[datasets].cast(pl.String).fill_null("") + "/" + ids.cast(pl.String)).alias(ids.name) if datasets else ids
    )


def _results(
    formulas: list[Formula], values: pl.DataFrame, family: str, clusters: list[pl.Series], seed: int
) -> Iterator[dict[str, Any]]:
    """With random terms, the `clusters` are their groups."""
    design, *baseline = (make_design(formula, values) for formula in formulas)
    if random := formulas[0].random:
        fit = fit_mixed(design, random, values, dict(zip(formulas[0].groups, clusters, strict=True)))
    else:
        fit = fit_fixed(design, family, clusters)
    if fit.failure or fit.remark:
        log.warning("%s: %s.", shown(formulas[0].fixed.replace("1 + ", "", 1)), fit.failure or fit.remark)
    common = {"n": len(values), "n_clusters": fit.n_clusters, "converged": not fit.failure}
    yield from (common | term for term in _terms(fit, design.terms))
    yield from (common | {"term": name, "estimate": value} for name, value in fit.others)
    if baseline:
        yield common | {"term": GAIN, **asdict(held_out_gain(design, baseline[0], family, clusters, seed))}


def _terms(fit: Fit, terms: list[str]) -> Iterator[dict[str, Any]]:
    for term, value, error, df in zip(terms, fit.coefficients, fit.errors, fit.dfs, strict=True):
        row = {"term": term, "estimate": value, "reason": fit.failure or fit.remark}
        if np.isfinite(error):
            known = StudentT(value, error, df)
            low, high = known.limits
            row |= {
                "ci_low": low,
                "ci_high": high,
                "se": error,
                "df": float(df),
                "p": known.p(),
                "ci_method": fit.method,
            }
        yield row
