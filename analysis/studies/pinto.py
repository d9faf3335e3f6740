"""Each method's accuracy, how far it falls under shuffled rationales, and its faithfulness."""

import logging
from collections import defaultdict
from dataclasses import asdict, replace

import numpy as np
import polars as pl

from logitbook.analysis.faithfulness import LAS, nrg, nrg_limits
from logitbook.analysis.intervals import ESTIMATE, Estimate
from logitbook.analysis.jackknife import Jackknife
from logitbook.analysis.metrics import RATE, RATE_DIFFERENCE, TIE
from logitbook.analysis.observations import Levels, Observations
from logitbook.analysis.sample import Sample, lead, observed, observed_difference
from logitbook.analysis.study import Analysis
from logitbook.analysis.text.outputs import COUNTED
from logitbook.store.quoting import literal

log = logging.getLogger(__name__)

_CONDITIONS = ("trained_on", "share", "method", "rationales")
_WITH_OWN_RATIONALES = ("prompted", "distilled", "nile")  # The others share the frozen model's, under every seed.


def observe(sample: Sample) -> pl.DataFrame:
    run = sample.run
    of_run = f"WHERE run = {literal(run.name)}"
    whole = f"""(
        SELECT steps.* REPLACE (map_concat(named_requests.factors, steps.factors) AS factors)
        FROM steps JOIN named_requests USING (run, model, trial_id) SEMI JOIN (
            SELECT run, model, step, count(*) AS n_requests FROM steps {of_run} GROUP BY ALL
            INTERSECT SELECT run, model, step, n_requests FROM named_steps
        ) USING (run, model, step) {of_run} AND regexp_matches(step, '^(answers|simulation)/')
    )"""
    scores = sample.select(
        whole,
        """coalesce(factors['trained_on'], factors['dataset']) AS trained_on,
        coalesce(factors['share'], '1')::DOUBLE AS share, factors['method'] AS method, factors['seed'] AS training,
        if(step ^@ 'answers', factors['rationales'], factors['view']) AS version, step ^@ 'answers' AS is_answer,
        factors['truncated']::INTEGER AS truncated, factors['empty']::INTEGER AS empty,
        factors['correct'] = 'true' AS correct, logprob / if(factors['scoring'] = 'sum', 1, n_tokens) AS score""",
    )
    score, trial = pl.col("score"), [*sample.keys, "trained_on", "share", "method", "training", *COUNTED]
    scores = scores.filter(score.is_not_null().all().over(*trial, "is_answer", "version"))  # A server may refuse.
    is_right = lead(score, pl.col("correct")) > TIE
    verdicts = scores.group_by(*trial, "is_answer", "version").agg(right=is_right.cast(pl.Float64))
    verdicts = verdicts.with_columns(pl.col("method").cast(pl.Enum(run.notes["methods"])))
    _warn_if_unfinished(verdicts, sample)

    def version(name: str) -> pl.DataFrame:
        return verdicts.filter(version=name).select(*trial, pl.col("right").alias(name))

    answers = verdicts.filter("is_answer").rename({"version": "rationales"})
    shuffled = answers.filter(pl.col("rationales") != "own").join(version("own"), trial, nulls_equal=True)
    views = version("both").with_columns(rationales=pl.lit("own"))
    for name in ("question", "rationale"):
        views = views.join(version(name), trial, nulls_equal=True)
    keys = [*sample.keys, *_CONDITIONS, *COUNTED, "training"]
    tables = [
        observed(answers, keys, "accuracy", pl.col("right")),
        observed_difference(shuffled, keys, "accuracy_drop", "own", "right"),
        observed_difference(views, keys, "las", "both", "question", "rationale"),
        observed(views, keys, "leak_rate", pl.col("rationale")),
    ]
    pipeline = pl.concat_str("method", "trained_on", "share", "training", separator="/", ignore_nulls=True)
    writer = pl.when(pl.col("method").cast(pl.String).is_in(_WITH_OWN_RATIONALES)).then(pipeline)
    return pl.concat(tables, how="diagonal").with_columns(writer=writer).rename({"training": "replicate"})


def _warn_if_unfinished(verdicts: pl.DataFrame, sample: Sample) -> None:
    notes = sample.run.notes
    planned = sum(
        len(notes["seeds"]) * len(notes["shares"])
        for split in notes["splits"].values()
        for method in notes["methods"]
        if split["train"] and method != "prompted" and (method != "nile" or split["has_human"])
    )
    done = verdicts.drop_nulls("training").unique(["model", "trained_on", "share", "method", "training"])
    if len(done) < planned * len(sample.models()):
        log.warning("%s: only %d of its trainings are tested. Repeat the command.", sample.run.name, len(done))


def faithfulness(observations: Observations) -> pl.DataFrame:
    """For each method at home: accuracy, LAS with the sizes of its groups, and NRG among the methods that have both."""
    rows = observations.rows.filter(pl.col("metric").is_in(["accuracy", "las"]), rationales="own", share=1)
    home = replace(observations, counted=(), rows=rows.filter(pl.col("dataset") == pl.col("trained_on")))
    home = home.splitting("dataset").pooling("trained_on", "share", "rationales")
    found: dict[tuple, dict[str, dict[str, Jackknife]]] = defaultdict(lambda: defaultdict(dict))
    results: list[tuple[Levels, dict]] = []
    for levels, own in home.groups():
        statistic, metric = home.statistic(own), own["metric"][0]
        found[tuple(item for item in levels.items() if item[0] != "method")][levels["method"]][metric] = statistic
        n_leaking = round(own["terms"].list.get(2).sum()) if metric == "las" else None
        sizes = {"leaking": n_leaking, "not_leaking": None if n_leaking is None else len(own) - n_leaking}
        results.append((levels, {"metric": metric, **sizes, **asdict(home.metrics[metric].interval(statistic))}))
    for place, methods in found.items():
        usable = {
            name: own for name, own in methods.items() if len(own) == 2 and not any(s.undefined for s in own.values())
        }
        for name, estimate in zip(usable, _relative_gains(list(usable.values())), strict=True):
            results.append(
                (dict(place) | {"method": name}, {"metric": "nrg", "among": ", ".join(usable), **asdict(estimate)})
            )
    schema = {"metric": pl.String, **ESTIMATE, "leaking": pl.Int64, "not_leaking": pl.Int64, "among": pl.String}
    return home.table(results, schema)


def _relative_gains(methods: list[dict[str, Jackknife]]) -> list[Estimate]:
    if not methods:
        return []
    measures = [[own[metric] for own in methods] for metric in ("accuracy", "las")]
    values, sizes = (
        nrg(np.array([[one.value for one in own] for own in measures])),
        (measures[0][0].n, measures[0][0].n_clusters),
    )
    if np.isnan(values).any():
        return [Estimate(None, None, None, None, *sizes, None, "the methods do not differ in a measure")] * len(methods)
    if reason := next(filter(None, (one.no_interval for own in measures for one in own)), None):
        return [Estimate(value, None, None, None, *sizes, None, reason) for value in values]
    return [
        Estimate(value, min(low, value), max(high, value), None, *sizes, "normal draws")
        for value, low, high in zip(values, *nrg_limits(measures), strict=True)
    ]


ANALYSIS = Analysis(
    observe,
    {"accuracy": RATE, "accuracy_drop": RATE_DIFFERENCE, "las": LAS, "leak_rate": RATE},
    headline=("accuracy",),
    own_factors=_CONDITIONS,
    counted=COUNTED,
    tables={"faithfulness": faithfulness},
)
