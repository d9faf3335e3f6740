import numpy as np
import polars as pl
import pytest
from helpers import ROOT, SHARED, needs_shared
from pytest import approx

import logitbook


@needs_shared
def test_the_published_mandarin_figures_come_from_the_authors_scores(cli):
    scores = SHARED / "prompting/published/zh_per_item.parquet"
    rows = cli("analyze", "prompting", "--data", scores, "--where", "model=text-davinci-003", "--format", "json").rows

    def figures(*wanted):
        return [row["estimate"] for row in rows if (row["experiment"], row["metric"]) == wanted]

    assert figures("1", "logprob") == approx([-3.346442, -3.671287, -3.553944, -5.521090], abs=1e-6)
    assert figures("3b", "accuracy") == approx([0.611215, 0.787850, 0.823364, 0.777570], abs=1e-6)


def test_stored_scores_give_the_papers_statistics(model):
    scores = logitbook.extract("prompting", ROOT / "interface/demo_data/syntax.csv", model=model, limit=25, name="run")
    estimates = logitbook.analyze("run", where={"method": "MetaInstruct"})

    def values(experiment, quantity, method="MetaInstruct", **where):
        return scores.filter(experiment=experiment, quantity=quantity, method=method, **where)["logprob"].to_numpy()

    def estimate(experiment, metric):
        return estimates.filter(experiment=experiment, metric=metric)["estimate"].item()

    direct = values("3a", "good_sentence", "Direct") - values("3a", "bad_sentence", "Direct")
    yes_good, no_good, yes_bad, no_bad = (
        values("3a", f"{a}_{m}_sentence") for m in ("good", "bad") for a in ("yes", "no")
    )
    assert estimate("3a", "accuracy") == approx(((yes_good > no_good).mean() + (no_bad > yes_bad).mean()) / 2)
    assert estimate("3a", "yes_rate") == approx(np.mean([yes_good > no_good, yes_bad > no_bad]))
    assert estimate("3a", "pearson") == approx(np.corrcoef(direct, yes_good - yes_bad)[0, 1])
    first, second = (
        values("3b", "good_continuation", option_order=order) - values("3b", "bad_continuation", option_order=order)
        for order in ("goodFirst", "badFirst")
    )
    assert estimate("3b", "accuracy") == approx(np.mean([first > 0, second > 0]))
    assert estimate("3b", "first_option_rate") == approx(np.mean([first > 0, second < 0]))
    assert estimate("3b", "pearson") == approx(np.corrcoef(direct, first + second)[0, 1])


def simulated(name, noise, gain):
    """A model whose prompted margins are its direct ones plus `gain`, with this much noise in each experiment."""
    rng = np.random.default_rng(0)
    direct = rng.normal(1, 1, 300)
    prompted = {experiment: direct + gain + rng.normal(0, sd, 300) for experiment, sd in noise.items()}
    cells = [
        *[("2", "Direct", None, *pair) for pair in [("good_continuation", direct), ("bad_continuation", 0)]],
        *[("3b", "Direct", None, *pair) for pair in [("good_sentence", direct), ("bad_sentence", 0)]],
        *[
            (experiment, "Ask", order, *pair)
            for experiment, margin in prompted.items()
            for order in ("goodFirst", "badFirst")
            for pair in [("good_continuation", margin), ("bad_continuation", 0)]
        ],
    ]
    columns = ["experiment", "method", "option_order", "quantity"]
    return [
        {
            "model": name,
            "dataset": labels[0],
            "item": item,
            "logprob": float(value),
            **dict(zip(columns, labels, strict=True)),
        }
        for *labels, values in cells
        for item, value in enumerate(np.broadcast_to(values, 300))
    ]


def test_findings_follow_the_evidence_in_both_directions():
    scores = simulated("as in the paper", {"2": 2, "3b": 6}, 0) + simulated("opposite", {"2": 0.4, "3b": 0.1}, 2)
    findings = logitbook.analyze("prompting", data=pl.DataFrame(scores, infer_schema_length=None), table="findings")
    assert set(findings["finding"]) == {"distinct", "direct_better", "alignment_falls"}
    assert set(findings.select("model", "supports").rows()) == {("as in the paper", True), ("opposite", False)}


def test_scores_from_elsewhere_may_spell_their_orders_and_methods_otherwise():
    scores = pl.DataFrame(simulated("model", {"2": 1}, 0), infer_schema_length=None).filter(pl.col("item") < 8)

    def analyzed(**orders):
        method = pl.col("method").replace("Direct", "direct")
        return logitbook.analyze("prompting", data=scores.with_columns(method, pl.col("option_order").replace(orders)))

    assert analyzed(goodFirst="good_first", badFirst="Bad first").equals(logitbook.analyze("prompting", data=scores))
    with pytest.raises(logitbook.InputError, match="Row 33 of the scores has the option_order 'AB'"):
        analyzed(goodFirst="AB")


def test_a_findings_interval_ends_where_its_range_does():
    scores = pl.DataFrame(simulated("model", {"2": 2, "3b": 6}, 0), infer_schema_length=None)
    findings = logitbook.analyze("prompting", data=scores.filter(pl.col("item") < 3), table="findings")
    reach = findings.group_by("finding").agg(pl.max_horizontal(-pl.col("ci_low"), "ci_high").max())
    assert dict(reach.rows()) == {"distinct": 1, "direct_better": 1, "alignment_falls": 2}
