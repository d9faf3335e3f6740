"""Versions of one item are one cluster."""

import pandas as pd
import polars as pl
import pytest
from helpers import ROOT
from pytest import approx
from scipy import stats

import logitbook

WORDS = pl.read_csv(ROOT / "examples/words.csv")


@pytest.mark.parametrize(
    ("name", "ids", "n_items"), [("item", "condition,item", 3), ("sent", "sent,condition", 3), ("sent", "sent,part", 6)]
)
def test_texts_that_differ_in_their_condition_are_one_item(model, name, ids, n_items):
    logitbook.extract("surprisal", WORDS.rename({"item": name}).with_columns(part="condition"), id=ids, model=model)
    assert set(logitbook.analyze("surprisal")["n_clusters"]) == {n_items}


def test_versions_are_paired_and_a_view_of_them_is_clustered_alike(model):
    logitbook.extract(ROOT / "examples/studies/surprisal.toml", model=model)
    critical = logitbook.sql("FROM words WHERE critical ORDER BY item").partition_by("condition")
    found = logitbook.compare("surprisal", between="condition", where={"critical": True})
    assert found["p"].item() == approx(stats.ttest_rel(*(own["surprisal_bits"] for own in critical)).pvalue)
    assert logitbook.regress("surprisal_bits ~ critical")["n_clusters"][0] == 3
    assert logitbook.analyze("words", value="surprisal_bits")["n_clusters"].item() == 3


@pytest.mark.parametrize("study", ["score", "surprisal", "minimal-pairs", "multiple-choice"])
def test_rows_with_one_id_are_one_item(model, study):
    own = {"good": "A cat.", "bad": "A cats.", "question": "Which?", "options": ["cat", "dog"], "answer": "cat"}
    logitbook.extract(study, [{"id": n // 2, "text": f"Cat {n}.", **own} for n in range(6)], model=model)
    assert set(logitbook.analyze(study)["n_clusters"]) == {3}


def test_a_calibration_bin_with_one_item_has_wilsons_interval(model):
    logitbook.extract("multiple-choice", [{"question": "Which?", "options": ["a", "b"], "answer": "a"}], model=model)
    row = logitbook.analyze("multiple-choice", table="reliability").row(0, named=True)
    expected = stats.binomtest(int(row["estimate"]), 1).proportion_ci(method="wilson")
    assert (row["ci_low"], row["ci_high"]) == approx(tuple(expected))


@pytest.mark.parametrize("ids", [[5, 6, 7], [9, 3, 4]])
def test_a_named_pandas_index_names_the_items(model, ids):
    frame = pd.DataFrame({"item": ids, "text": ["A cat.", "A dog.", "A hen."]}).set_index("item")
    for data in (frame, frame["text"]):
        assert logitbook.score(data, model)["item"].to_list() == list(map(str, ids))
    assert logitbook.sql("SELECT item FROM mine", tables={"mine": frame})["item"].to_list() == ids
