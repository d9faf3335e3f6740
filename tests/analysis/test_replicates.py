from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn.metrics import f1_score

import logitbook
from logitbook import analysis
from logitbook.analysis.comparison import compare
from logitbook.analysis.faithfulness import LAS
from logitbook.analysis.label_effects import label_effects
from logitbook.analysis.metrics import MEAN, RATE
from logitbook.analysis.observations import Observations
from logitbook.analysis.pairing import Comparison
from logitbook.analysis.studies.task_learning import ANALYSIS


def rows_of(n_replicates, n_items, metric, **columns):
    replicate, unit = np.indices((n_replicates, n_items)).reshape(2, -1)
    rows = pl.DataFrame({"replicate": replicate, "unit": unit}).with_row_index("trial_id")
    constant = {"metric": pl.lit(metric), "dataset": pl.lit("d"), "dtype": pl.lit("float32"), "x": 0.0, "y": 1.0}
    return rows.with_columns(**constant | columns)


def estimate(rows, metric):
    found = Observations(rows, {rows["metric"][0]: metric}, {}, clusters=["unit", "replicate"]).estimates()
    return found.row(0, named=True)


def test_seeds_that_each_favour_a_label_do_not_hide_it_in_macro_f1():
    truth, predicted = np.tile([1, 2], 10), np.array([np.full(20, 1), np.full(20, 2), np.tile([1, 2], 10)])
    each = [f1_score(truth, own, average="macro") for own in predicted]
    found = estimate(rows_of(3, 20, "f1", x=np.tile(truth, 3), y=predicted.ravel()), ANALYSIS.metrics["macro_f1"])
    assert found["estimate"] == approx(np.mean(each)) == approx(5 / 9)
    assert found["se"] == approx(np.std(each, ddof=1) / 3**0.5, rel=0.05)


def test_a_plain_mean_of_replicates_has_the_interval_of_the_pooled_one():
    rng = np.random.default_rng(0)
    rows = rows_of(4, 9, "mean", x=(rng.normal(size=(4, 1)) + rng.normal(size=9) + rng.normal(size=(4, 9))).ravel())
    assert estimate(rows, replace(MEAN, mean_over=("replicate",))) == approx(estimate(rows, MEAN))


def test_las_is_the_mean_of_each_seeds_own():
    def las(*seeds):
        return estimate(rows_of(2, 4, "las", terms=pl.Series([row for seed in seeds for row in seed])), LAS)

    helped_by_a_leak, leak, plain = [1, 0, 1], [1, 1, 1], [1, 1, 0]
    first = [helped_by_a_leak] * 3 + [plain]
    assert las(first, [leak] + [plain] * 3)["estimate"] == approx((50 + 0) / 2)
    assert las(first, [plain] * 4)["reason"] == "there is no rationale that leaks, in 1 of 2 replicates"


def test_a_template_that_one_level_lacks_is_no_effect_of_that_level():
    rows = rows_of(2, 6, "accuracy", x=pl.col("replicate") * 1.0, condition=pl.lit("share"), chance=0.5)
    levels = pl.concat([rows.with_columns(k=8, share=0), rows.filter(replicate=1).with_columns(k=16, share=1)])
    levels = levels.with_columns(real_k="k", real_share="share")
    by_k = Observations(levels, ANALYSIS.metrics, {"k": "k"}, summaries=ANALYSIS.summaries)
    assert by_k.only(["slope_in_k"]).estimates()["estimate"].item() == 0
    assert compare(by_k.only(["accuracy"]), Comparison("k"))["difference"].item() == 0
    by_share = Observations(levels, {"accuracy": RATE}, {"share": "share"}, summaries=[label_effects("accuracy")])
    assert by_share.only(["sensitivity"]).estimates()["estimate"].item() == 0
    templates = replace(by_k, by={"template": "replicate"}).only(["accuracy"])
    assert compare(templates, Comparison("template")).select("difference", "n_clusters").row(0) == (-1, 6)


BIASED = pl.DataFrame(
    {"item": [*range(20)] * 3, "Seed": np.repeat([1, 2, 3], 20), "label": [1, 2] * 30}
    | {"said": [1] * 20 + [2] * 20 + [1, 2] * 10}
)
F1 = {"value": "label,said", "metric": "macro_f1"}


@pytest.mark.parametrize("cluster", [None, "item", "seed"])
def test_a_plain_tables_macro_f1_is_the_mean_of_each_seeds_own(cluster, caplog):
    assert logitbook.analyze(BIASED, cluster=cluster, **F1)["estimate"].item() == approx(5 / 9)
    one_seed = BIASED.filter(Seed=3).drop("Seed")
    assert logitbook.compare(BIASED, one_seed, cluster="item", **F1)["difference"].item() == approx(5 / 9 - 1)
    assert not caplog.text


def test_plain_columns_have_the_macro_f1_of_their_table():
    found = analysis.macro_f1(BIASED["label"], BIASED["said"], BIASED["item", "Seed"])
    assert (found.estimate, found.se) == approx(logitbook.analyze(BIASED, **F1)["estimate", "se"].row(0))


def test_a_seed_for_each_row_is_no_replicate():
    table = BIASED.with_columns(Seed=pl.row_index(), said=1)
    assert logitbook.analyze(table, **F1)["estimate"].item() == approx(1 / 3)


@pytest.mark.parametrize(("metric", "name"), [("macro_f1", "template"), ("pearson", "seed"), ("spearman", "seed")])
def test_replicates_that_are_pooled_are_named(metric, name, caplog):
    table, options = BIASED.rename({"Seed": name}), {"value": "label,said", "cluster": ["item", name], "metric": metric}
    logitbook.analyze(table, by=name, **options)
    logitbook.analyze(table, where={name: 3}, **options)
    assert not caplog.text
    logitbook.analyze(table, **options)
    assert f"{metric} pools the rows of every {name!r}" in caplog.text
