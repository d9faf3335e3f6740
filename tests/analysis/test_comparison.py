import numpy as np
import polars as pl
import pytest
from helpers import tiny, tokenizer
from pytest import approx
from scipy import stats
from statsmodels.stats.weightstats import ttost_paired

import logitbook

PAIRS = [{"id": n, "side": "ab"[n % 2], "good": f"Cats purr {n}", "bad": f"Cats purr {n + 20}"} for n in range(20)]


@pytest.fixture
def scores():
    rng = np.random.default_rng(0)
    return rng.normal(0, 3, 40) + rng.normal([[0.5], [0], [0.1]], 1, (3, 40))


def as_table(scores):
    rows = [(name, item, score) for name, own in zip("abc", scores, strict=False) for item, score in enumerate(own)]
    return pl.DataFrame(rows, ["model", "item", "score"], orient="row").sample(fraction=1, shuffle=True, seed=0)


def test_a_comparison_is_a_paired_t_test_on_the_shared_items(scores):
    table = as_table(scores[:2]).filter((pl.col("model") == "a") | (pl.col("item") >= 5))
    row = logitbook.compare(table.to_pandas(), value="score", margin=1).row(0, named=True)
    a, b = scores[:2, 5:]
    test = stats.ttest_rel(a, b)
    assert (row["difference"], row["p"]) == approx(((a - b).mean(), test.pvalue))
    assert (row["ci_low"], row["ci_high"]) == approx(tuple(test.confidence_interval()))
    assert row["p_equivalence"] == approx(ttost_paired(a, b, -1, 1)[0])
    assert (row["n"], row["unmatched_a"], row["unmatched_b"]) == (35, 5, 0)


def test_all_pairs_are_one_family(scores):
    found = logitbook.compare(as_table(scores), value="score", adjust="bh")
    assert found.select("a", "b").rows() == [("a", "b"), ("a", "c"), ("b", "c")]
    assert found["p_adjusted"].to_list() == approx(stats.false_discovery_control(found["p"]).tolist())
    assert logitbook.compare(as_table(scores), value="score", baseline="b")["a"].to_list() == ["a", "c"]


def test_equivalence_needs_enough_items_even_if_the_models_never_disagree():
    def is_equivalent(n):
        return logitbook.compare(as_table(np.ones((2, n))), value="score", margin=0.05)["equivalent"].item()

    assert (is_equivalent(10), is_equivalent(200)) == (False, True)


def test_planned_items_give_the_planned_power(scores):
    needed = logitbook.compare(as_table(scores[:2]), value="score", detect=0.3)["items_needed"].item()
    samples = np.random.default_rng(0).normal(0.3, (scores[0] - scores[1]).std(ddof=1), (4000, needed))
    assert (stats.ttest_1samp(samples, 0, axis=1).pvalue < 0.05).mean() == approx(0.8, abs=0.02)


def test_stored_models_runs_and_dtypes(model, folder, cli):
    other = logitbook.Model(tiny(seed=1), tokenizer(), name="other")
    logitbook.extract("minimal-pairs", PAIRS, model=model, name="run")
    logitbook.extract("minimal-pairs", PAIRS, model=other, name="run", limit=12)
    margins = logitbook.sql("""PIVOT (SELECT model, item, if(member = 'good', logprob, -logprob) AS signed FROM scores)
        ON model USING sum(signed)""").drop_nulls()

    [row] = cli("compare", "tiny", "other", "--metric", "logprob_difference", "--format", "json").rows
    assert row["p"] == approx(stats.ttest_rel(margins["tiny"], margins["other"]).pvalue)
    assert (row["a"], row["n"], row["unmatched_a"], row["dtypes_differ"]) == ("tiny", 12, 8, False)
    differing = margins.filter((pl.col("tiny") > 0) != (pl.col("other") > 0))["item"]
    assert set(logitbook.compare("run", disagreements=True)["item"]) == set(differing) != set()

    logitbook.extract("minimal-pairs", PAIRS, model=logitbook.Model(folder, name="half", dtype="bfloat16"), name="half")
    logitbook.extract("minimal-pairs", PAIRS, model=model, name="full")
    ran = cli("compare", "full", "half", "--format", "json")
    assert [(row["a"], row["b"], row["n"], row["dtypes_differ"]) for row in ran.rows] == [("full", "half", 20, True)]
    assert "different dtypes" in ran.err


def test_conditions_with_no_item_in_common_are_compared_unpaired(model):
    logitbook.extract("minimal-pairs", PAIRS, model=model, name="run")
    row = logitbook.compare("run", between="side").row(0, named=True)
    a, b = logitbook.analyze("run", by="side", metric="accuracy")["estimate"]
    assert (row["difference"], row["n"], row["ci_method"]) == (approx(a - b), 20, "unpaired adjusted jackknife t")
    with pytest.raises(logitbook.InputError, match=r"needs two levels of 'model'.*--between"):
        logitbook.compare("run")


def test_two_files_as_people_save_them(scores, cli, tmp_path):
    pl.DataFrame({"id": range(40), "score": scores[0]}).write_parquet("a.parquet")
    lines = [f"{item};{score:.8f}".replace(".", ",") for item, score in enumerate(scores[1])]
    (tmp_path / "b.csv").write_text("\n".join(["My results", "", "ID;Score", *lines[::-1], "40;NA"]))
    ran = cli("compare", "a.parquet", "b.csv", "--value", "score", "--format", "json")
    assert ran.rows[0]["p"] == approx(stats.ttest_rel(*scores[:2]).pvalue)
    assert "1 of 41 rows have no score" in ran.err


def test_a_side_with_no_seeds_does_not_hide_the_others():
    rng = np.random.default_rng(0)
    seed, item = np.divmod(np.arange(2500), 500)
    few = pl.DataFrame(
        {"item": item, "seed": seed, "hit": rng.random(2500) < np.array([0.45, 0.85, 0.5, 0.8, 0.55])[seed]}
    )
    zero = pl.DataFrame({"item": np.arange(500.0), "hit": rng.random(500) < 0.55})
    row = logitbook.compare(few, zero, value="hit").row(0, named=True)
    assert row["n_clusters"] == 500
    assert row["se"] > few.group_by("seed").mean()["hit"].std() / 5**0.5 * 0.95


def test_ids_of_different_data_sets_are_paired_only_when_asked(scores):
    table, options = as_table(scores[:2]).rename({"model": "dataset"}), {"value": "score", "between": "dataset"}
    assert "add --same-ids" in logitbook.compare(table, **options)["reason"].item()
    assert logitbook.compare(table, same_ids=True, **options)["p"].item() == approx(stats.ttest_rel(*scores[:2]).pvalue)


def test_an_unpaired_comparison_is_welchs_test_of_the_items(scores):
    a, b = 3 * scores[0, :6], scores[1, 6:]
    table = pl.DataFrame({"item": range(40), "side": ["a"] * 6 + ["b"] * 34, "score": [*a, *b]})
    test = stats.ttest_ind(a, b, equal_var=False)
    for repeats in (1, 3):
        row = logitbook.compare(pl.concat([table] * repeats), value="score", between="side").row(0, named=True)
        assert (row["ci_low"], row["ci_high"], row["p"]) == approx((*test.confidence_interval(), test.pvalue))
    of_models = logitbook.compare(table.rename({"side": "model"}), value="score")
    assert of_models.select("difference", "reason").row(0) == (None, "the sides have no item in common")


def test_clusters_that_span_unpaired_sides_pair_them(scores):
    table = as_table(scores[:2]).rename({"model": "side", "item": "topic"})
    found = logitbook.compare(table, value="score", between="side", cluster="topic")
    assert found["p"].item() == approx(stats.ttest_rel(*scores[:2]).pvalue)


def test_differences_that_do_not_vary_prove_nothing_but_one_side_may_be_constant():
    row = logitbook.compare(as_table([[2.5] * 3, [2.0] * 3]), value="score", margin=1).row(0, named=True)
    assert (row["difference"], row["ci_low"], row["p"], row["equivalent"]) == (0.5, None, None, None)
    found = logitbook.compare(as_table([[2.5] * 3, [2.0, 1.0, 1.5]]), value="score")
    assert found["p"].item() == approx(stats.ttest_1samp([2.0, 1.0, 1.5], 2.5).pvalue)


@pytest.mark.parametrize("prompt", [{}, {"context": "She said:"}])
def test_runs_are_not_paired_by_row_numbers_that_have_shifted(model, prompt):
    rows = [{"good": one["good"], "bad": one["bad"]} for one in PAIRS[:5]]
    logitbook.extract("minimal-pairs", rows, model=model, name="whole")
    for name, own in {"shifted": rows[:3] + rows[4:], "edited": [{"good": "Hens", "bad": "Hen"}, *rows[1:4]]}.items():
        logitbook.extract("minimal-pairs", own, model=model, name=name, **prompt)
    with pytest.raises(logitbook.InputError, match="Item data/5 of whole has the texts of item data/4 of shifted"):
        logitbook.compare("whole", "shifted", levels="whole,shifted")
    assert logitbook.compare("whole", "edited")["n"].item() == 4


def test_texts_may_recur_by_chance_or_under_names_of_the_users_own(model):
    def compared(ids, first, second):
        for name, texts in {"first": first, "second": second}.items():
            logitbook.score({"id": list(ids), "text": list(texts)}, model, name=name)
        return logitbook.compare("first", "second", metric="logprob")["n"].item()

    assert compared("12345", "abcde", "vwxya") == 5
    assert compared("ab", ["He", "She"], ["She", "He"]) == 2


def test_a_runs_level_na_stays_in_a_query_and_missing_participants_are_counted(model, caplog):
    logitbook.score({"text": list("abcd"), "order": ["NA", "AN"] * 2}, model)
    assert logitbook.analyze("scores", value="logprob", by="order")["order"].to_list() == ["AN", "NA"]
    logitbook.analyze({"subject": [1, 1, 2, None, None], "y": [1, 2, 3, 4, 5]}, value="y")
    assert "2 rows have no 'subject'" in caplog.text


def test_versions_of_a_file_are_checked_but_words_may_be_dealt_out_anew(model):
    def compared(name, *versions):
        rows = [
            {"dataset": side, "id": number, "context": context, "continuation": word}
            for side, own in zip("ab", versions, strict=True)
            for number, (context, word) in enumerate(own)
        ]
        logitbook.score(rows, model, name=name)
        return logitbook.compare(name, between="dataset", same_ids=True)["n"].item()

    contexts, words = ["Cats", "Dogs", "Hens"], ["purr", "bark", "cluck"]
    usual = list(zip(contexts, words, strict=True))
    assert compared("words", usual, zip(contexts, words[::-1], strict=True)) == 3
    assert compared("primes", usual, zip(contexts[::-1], words, strict=True)) == 3
    with pytest.raises(logitbook.InputError, match="would pair different items"):
        compared("shuffled", usual, usual[::-1])


def test_tables_with_no_ids_are_paired_only_if_they_are_equally_long(scores):
    a, b = (pl.DataFrame({"text": range(40), "score": own}) for own in scores[:2])
    assert logitbook.compare(a, b, value="score")["p"].item() == approx(stats.ttest_rel(*scores[:2]).pvalue)
    with pytest.raises(logitbook.InputError, match="40 and 39 rows, and no ids"):
        logitbook.compare(a, b[1:], value="score")
    assert logitbook.compare(a, b[1:], value="score", item="text")["n"].item() == 39


@pytest.fixture
def times():
    """Subjects differ much, and their groups not at all."""
    rng = np.random.default_rng(0)
    subject, item = np.divmod(np.arange(480), 24)
    rt = rng.normal(400, 80, 20)[subject] + rng.normal(0, 30, 24)[item] + rng.normal(0, 30, 480)
    return pl.DataFrame({"Subject": subject, "item": item, "group": subject // 10, "cond": item % 2, "rt": rt})


def test_a_tables_participants_are_clusters_in_every_verb(times):
    means = times.group_by("group", "Subject").mean().partition_by("group")
    welch = stats.ttest_ind(*(own["rt"] for own in means), equal_var=False)
    found = logitbook.compare(times, value="rt", between="group").row(0, named=True)
    assert found["p"] == approx(welch.pvalue, abs=0.03)
    assert found["se"] == approx(logitbook.regress("rt ~ group", times)["se"][1], rel=0.01)
    assert logitbook.analyze(times, value="rt")["se"].item() == approx(logitbook.regress("rt ~ 1", times)["se"].item())
    assert logitbook.compare(times, value="rt", between="group", cluster="item")["p"].item() < 1e-4
    assert logitbook.compare(times.drop("item"), value="rt", between="group")["p"].item() == approx(welch.pvalue)


def test_participants_stand_for_items_that_have_no_column(times):
    times = times.drop("item").with_columns(session=-pl.col("Subject"))
    means = times.group_by("cond", "Subject").mean().sort("Subject").partition_by("cond")
    found = logitbook.compare(times, value="rt", between="cond")
    assert found["p"].item() == approx(stats.ttest_rel(*(own["rt"] for own in means)).pvalue)
    for of_one in ({"by": "subject"}, {"by": "session"}, {"where": {"subject": 3}}):
        assert set(logitbook.analyze(times, value="rt", **of_one)["n_clusters"]) == {24}
    assert logitbook.variance(times, value="rt")["source"].to_list() == ["residual"]
