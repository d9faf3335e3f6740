import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
import statsmodels.regression.tests
from helpers import ROOT
from pytest import approx

import logitbook
from logitbook import analysis

DATA = Path(statsmodels.regression.tests.__file__).with_name("results")


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    item, participant = np.divmod(np.arange(1200), 20)
    x = rng.normal(size=60)[item] + rng.normal(size=1200)
    y = 0.5 * x + rng.normal(size=60)[item] + rng.normal(size=20)[participant] * x + rng.normal(size=1200)
    kind = rng.choice(["noun", "verb"], 1200)
    return pl.DataFrame({"y": y, "x": x, "hit": (y > 0) * 1, "kind": kind, "item": item, "participant": participant})


def by_term(fit, column):
    return dict(fit.select("term", column).rows())


def test_unclustered_errors_are_hc3(table):
    fit, peer = logitbook.regress("y ~ x * kind", table, cluster="none"), smf.ols("y ~ x * kind", table.to_pandas())
    assert by_term(fit, "estimate") == approx(peer.fit().params.to_dict())
    assert by_term(fit, "se") == approx(peer.fit(cov_type="HC3").bse.to_dict(), rel=1e-3)


@pytest.mark.parametrize(
    ("formula", "family", "peer"), [("y ~ x", "linear", smf.ols), ("hit ~ x", "logistic", smf.logit)]
)
def test_clustered_errors_match_refitting_and_statsmodels(table, formula, family, peer):
    def fitted(rows, **options):
        return peer(formula, rows.to_pandas()).fit(disp=False, **options)

    slope = fitted(table).params["x"]
    shifts = [fitted(table.filter(pl.col("item") != item)).params["x"] - slope for item in range(60)]
    one_way = logitbook.regress(formula, table, family=family, cluster="item").row(1, named=True)
    assert one_way["estimate"] == approx(slope)
    assert one_way["se"] == approx(
        np.sqrt(np.sum(np.square(shifts)) * 59 / 60), rel=1e-6 if family == "linear" else 0.02
    )

    two_way = logitbook.regress(formula, table, family=family).row(1, named=True)
    sandwich = fitted(table, cov_type="cluster", cov_kwds={"groups": table.select("item", "participant").to_numpy()})
    assert two_way["ci_method"].endswith("item and participant")
    assert 1 <= two_way["se"] / sandwich.bse["x"] < 1.1  # The sandwich is known to be a little too small.


def test_each_runs_clusters_are_its_own_and_powers_are_as_in_r(table):
    seeds = pl.when(pl.col("kind") == "noun").then("participant")
    fit = logitbook.regress("y ~ I(x^2)", table.select("y", "x", "item", run="kind", seed=seeds)).filter(
        term="Intercept"
    )
    assert fit.select("n", "n_clusters").rows() == [
        ((table["kind"] == kind).sum(), n) for kind, n in [("noun", 20), ("verb", 60)]
    ]


def test_nested_intercepts_match_lme4s_published_pastes():
    fit = logitbook.regress("strength ~ (1 | batch/cask)", DATA / "pastes.csv")
    spreads = {"sd(Intercept | batch)": 1.2874, "sd(Intercept | batch:cask)": 2.9041, "sd(residual)": 0.8234}
    assert by_term(fit, "estimate") == approx({"Intercept": 60.0533, **spreads}, abs=2e-3)
    assert fit["se"][0] == approx(0.6769, abs=1e-3)


@pytest.mark.parametrize(
    ("formula", "estimates", "errors"),
    [
        ("Weight ~ Time + (Time | Pig)", [15.73865, 6.93901, 4.41508, 0.64503, 0.1032, 2.45713], [0.550119, 0.079825]),
        ("Weight ~ (1 | Pig) + (1 | Time)", [60.8521, 25.06713, 6.36519, 3.12368], [7.27581]),
    ],
)
def test_slopes_and_crossed_intercepts_match_lme4(formula, estimates, errors):
    """The values are those of lme4 1.1-31."""
    fit = logitbook.regress(formula, pd.read_csv(DATA / "dietox.csv"))
    assert fit["estimate"].to_list() == approx(estimates, rel=2e-3)
    assert fit["se"].drop_nulls().to_list() == approx(errors, rel=2e-3)


def test_a_failure_to_converge_is_reported_and_gives_no_estimate(table, caplog):
    fit = logitbook.regress("hit ~ y", table, family="logistic")
    assert fit.select("estimate", "converged").unique().rows() == [(None, False)]
    assert "did not converge" in caplog.text


def test_the_held_out_gain_is_near_its_known_value_and_on_identical_rows():
    rng = np.random.default_rng(0)
    x, other, useless, noise = rng.normal(size=(4, 20_000))
    table = pl.DataFrame({"y": x + other + noise, "x": x, "other": other, "useless": useless})
    table = table.with_columns(x=pl.when(pl.col("useless") < 1).then("x"))
    gain = logitbook.regress("y ~ x + other", table, baseline="other").row(-1, named=True)
    assert gain["ci_low"] < np.log(2) / 2 < gain["ci_high"] < 0.37  # x halves the variance that is left.
    assert gain["n"] == table["x"].count()
    assert logitbook.regress("y ~ other + useless", table, baseline="other")["ci_low"][-1] < 0


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ open('made', 'w')", "Cannot read the formula"),
        ("y ~ {__import__('os').mkdir('made')}", "Cannot read the formula"),
        ("y ~ I(x.__class__)", "Cannot read the formula"),
        ("y ~ eval(x)", "no function"),
        ("y ~ `eval`(x)", "no function"),
        ("y ~ I(`open('made', 'w')`)", "no column"),
        ("y ~ `x", "Cannot read the formula"),
        ("y ~ I(9^9^9)", "Cannot read the formula"),
        ("y) + I(hit ~ x", "Cannot read the formula"),
        ("y:hit ~ x", "For a product"),
        ("2 ~ x", "arithmetic on columns"),
        ("y ~ knid", "Did you mean 'kind'"),
        ("y ~ log(x)", "not finite"),
        ("y ~ x + I(2 * x)", "follows from the others"),
        ("y ~ (x | item) + (x | participant)", "use --cluster"),
    ],
)
def test_a_bad_formula_is_refused(table, formula, message):
    with pytest.raises(logitbook.InputError, match=message):
        logitbook.regress(formula, table)
    assert not Path("made").exists()


@pytest.mark.parametrize(
    "name", ["RT (ms)", "RT [ms]", "a ~ b + (1 | c)", "$ a m^2", "*", "x  %", "लंबाई", "log", "open('made', 'w')"]
)
def test_a_backticked_name_may_hold_anything(table, name):
    for column, formula, baseline in [("y", "{} ~ x", "1"), ("x", "y ~ {0} + I({0}^2)", "{}")]:
        expected = logitbook.regress(formula.format(column), table, baseline=baseline.format(column))
        quoted, renamed = f"`{name}`", pl.DataFrame([own.alias(name) if own.name == column else own for own in table])
        fit = logitbook.regress(formula.format(quoted), renamed, baseline=baseline.format(quoted))
        assert fit["estimate"].to_list() == approx(expected["estimate"].to_list())
    assert fit["term"][1:3].to_list() == [name, f"I({quoted} ** 2)"]
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("name", "formula"), [("größe", "y ~ `größe` + größe + abs(größe)"), ("abs", "y ~ `abs` + abs(`abs`)")]
)
def test_backticks_make_no_second_variable_and_hide_no_function(table, name, formula):
    expected = logitbook.regress("y ~ x + abs(x)", table)["estimate"].to_list()
    assert logitbook.regress(formula, table.rename({"x": name}))["estimate"].to_list() == approx(expected)


def test_random_terms_take_backticked_names(table):
    renamed = table[:200].rename({"x": "x (cm)", "item": "item: a/b"})
    fit = logitbook.regress("y ~ `x (cm)` + (`x (cm)` | `item: a/b`)", renamed)
    assert fit.drop("term").equals(logitbook.regress("y ~ x + (x | item)", table[:200]).drop("term"))
    assert "sd(x (cm) | item: a/b)" in fit["term"]


def test_a_file_is_joined_with_no_store_and_its_gaps_are_counted(table, cli):
    table.with_columns(y=pl.when(pl.col("item") > 0).then("y")).write_csv("mine.csv", null_value="NA")
    ran = cli("regress", "y ~ x", "--from", "FROM mine WHERE item < 50", "--with", "mine=mine.csv", "--format", "json")
    assert ran.rows[1]["estimate"] == approx(np.polyfit(*table[20:1000].select("x", "y"), 1)[0])
    assert "20 of 1,000 rows are left out: 20 have no y" in ran.err


def test_the_reading_time_example_finds_the_planted_effect(capsys):
    fit = runpy.run_path(str(ROOT / "examples/reading_times.py"))["main"]()
    effect, gain = (
        fit.filter(pl.col("term").str.starts_with(term)).row(0, named=True) for term in ("bits", "held-out")
    )
    assert effect["ci_low"] < 4 < effect["ci_high"]
    assert gain["ci_low"] > 0
    assert "harbor" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["*", "^x$", "^.*$"])
@pytest.mark.parametrize(
    "verb",
    [
        lambda rows, name: logitbook.regress(f"y ~ `{name}`", rows).drop("term"),
        lambda rows, name: logitbook.regress("y ~ x", rows, by=name),
        lambda rows, name: logitbook.regress("y ~ x", rows, cluster=name).drop("ci_method"),
        lambda rows, name: logitbook.analyze(rows, value=name),
        lambda rows, name: logitbook.analyze(rows, value="y", by=name, where={name: 1}),
        lambda rows, name: logitbook.analyze(rows, value="y", item=name),
        lambda rows, name: logitbook.compare(rows, value="y", between="x", by=name),
    ],
)
def test_a_column_named_like_a_pattern_is_a_column_like_any_other(name, verb):
    plain, found = (verb([{"y": n**2, "x": n // 6, own: n % 2} for n in range(12)], own) for own in ("g", name))
    assert found.rows() == plain.rows()
    assert found.columns == [f"factor_{name}" if own == "g" else own for own in plain.columns]


@pytest.mark.parametrize(
    "response", ["y - hit", "(y-hit)", "y + hit", "y^2", "-y", "-1000/y", "y * `hit`", "exp(y) - exp(hit)", "y > 1"]
)
def test_the_left_of_a_formula_is_arithmetic(table, response):
    outcome = table.to_pandas().eval(response.replace("^", "**")).astype(float)
    fit = logitbook.regress(f"{response} ~ x", table, baseline="1")
    assert fit["estimate"][:2].to_list() == approx(np.polyfit(table["x"], outcome, 1)[::-1])


@pytest.mark.parametrize("fixed", ["y ~ x", "y ~ x + item"])
def test_a_random_items_id_belongs_to_its_data_set(table, fixed):
    rows = table[:400].with_columns(dataset=pl.col("item") // 10, item=pl.col("item") % 10, whole="item")
    fit = logitbook.regress(f"{fixed} + (1 | item)", rows)
    peer = smf.mixedlm(fixed, rows.to_pandas(), groups="whole").fit()
    assert fit["n_clusters"][0] == 20
    assert fit["estimate"][:-2].to_list() == approx(peer.fe_params.to_list(), rel=1e-3)
    assert by_term(fit, "estimate")["sd(residual)"] == approx(peer.scale**0.5, rel=1e-3)


@pytest.mark.parametrize("drop", [True, False])
def test_a_named_pandas_index_keeps_its_clusters(table, drop):
    indexed = table.to_pandas().set_index(["participant", "item"], drop=drop)
    assert logitbook.regress("y ~ x", indexed).equals(logitbook.regress("y ~ x", table))
    assert logitbook.analyze(indexed, value="y").equals(logitbook.analyze(table, value="y"))
    assert analysis.mean(indexed["y"], indexed[["kind"]]) == analysis.mean(table["y"], table["kind"])


def test_na_in_a_file_is_no_level(table, caplog):
    gaps = table.with_columns(
        kind=pl.when(pl.col("item") > 0).then("kind"), participant=pl.when(pl.col("item") != 1).then("participant")
    )
    gaps.write_csv("mine.csv", null_value="NA")
    peer = smf.ols("y ~ kind", pd.read_csv("mine.csv")).fit().params.to_dict()
    assert by_term(logitbook.regress("y ~ kind", "mine.csv"), "estimate") == approx(peer)
    assert by_term(logitbook.regress("y ~ kind", "mine", tables={"mine": "mine.csv"}), "estimate") == approx(peer)
    assert "20 have no kind" in caplog.text
    assert logitbook.regress("y ~ x", "mine.csv", cluster="participant").select("n", "n_clusters").row(0) == (1180, 20)
    assert logitbook.analyze("mine.csv", value="y", by="kind")["kind"].to_list() == [None, "noun", "verb"]
    assert logitbook.compare("mine.csv", value="y", between="kind").select("a", "b").rows() == [("noun", "verb")]
    assert "20 of 1,200 rows have no kind" in caplog.text


@pytest.mark.parametrize(("name", "file"), [("word", "a.csv"), ("Previous.Word", "a.csv"), ("region", "a.parquet")])
def test_a_stimulus_may_be_na(name, file):
    rows = pl.DataFrame({name: ["NA", "null", "cat"] * 2, "y": range(6)})
    (rows.write_csv if file.endswith("csv") else rows.write_parquet)(file)
    for source in (file, rows):
        assert logitbook.analyze(source, value="y", by=name)[name].to_list() == ["NA", "cat", "null"]
        assert logitbook.regress(f"y ~ `{name}`", source)["n"][0] == 6
