"""What the counterfactual loss does to accuracy and faithfulness."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from logitbook.analysis.jackknife import ALPHA
from logitbook.analysis.observations import POOLED
from logitbook.reports import charts
from logitbook.reports.examples import Example, examples
from logitbook.reports.measures import ACCURACY, Measure, counted, evidence, in_points, interval
from logitbook.reports.parts import Examples, Figure, Finding, Part, Result, Table
from logitbook.reports.run_page import SHADING, StudyPage
from logitbook.reports.subject import Subject, varying

_LAS = Measure("las", "Faithfulness", "LAS points")
_DROP = Measure("accuracy_drop", "Fall in accuracy", "percentage points")
_AT_HOME = pl.col("dataset") == pl.col("trained_on")
_EXAMPLES = 4


def _rows(subject: Subject, metric: str, *conditions: pl.Expr, **levels: object) -> pl.DataFrame:
    rows = subject.estimates.frame.filter(pl.col("dataset") != POOLED, *conditions, metric=metric, **levels)
    return rows.drop_nulls("estimate")


def _findings(subject: Subject) -> list[Finding]:
    methods = subject.observations.levels("method")
    if not {"pinto", "standard"} <= set(methods):
        rows = _rows(subject, "accuracy", _AT_HOME, share=1, rationales="own").rows(named=True)
        return [
            Finding(f"{r['method']}, {r['dataset']}:", f"{r['estimate']:.1%} right ({interval(r, ACCURACY.show)}).")
            for r in rows
        ]
    findings = []
    for question, (other, measure, rationales) in {
        "Does the counterfactual loss raise accuracy?": ("standard", ACCURACY, "own"),
        "Does it make the reasoner more faithful?": ("standard", _LAS, "own"),
        "Does it make the reasoner rely on its rationales?": ("standard", _DROP, "of other options"),
        "Is PINTO more accurate than a reasoner without rationales?": ("no-rationales", ACCURACY, "own"),
    }.items():
        if other in methods and len(_rows(subject, measure.metric, method="pinto")):
            result = subject.compare(between="method", levels=["pinto", other], metric=[measure.metric], by=["dataset"])
            rows = (
                result.frame.filter(_AT_HOME, share=1, rationales=rationales).drop_nulls("p_adjusted").rows(named=True)
            )
            findings += [_answer(question, rows, measure)] if rows else []
    return findings


def _answer(question: str, rows: list[dict], measure: Measure) -> Finding:
    show = _LAS.show if measure is _LAS else ACCURACY.show_change
    clear = [row["difference"] > 0 for row in rows if row["p_adjusted"] < ALPHA]
    outcomes = {"yes": sum(clear), "the opposite": len(clear) - sum(clear), "not settled": len(rows) - len(clear)}
    verdict = "; ".join(f"{words} in {counted(n, 'comparisons')}" for words, n in outcomes.items() if n)
    details = [
        f"{row['model']}, {row['dataset']}: {measure.name.lower()} of pinto minus {row['b']} is "
        f"{show(row['difference'])} points ({evidence(row, show)})."
        for row in rows
    ]
    return Finding(question, f"{verdict.capitalize()}.", details)


def _figure(
    subject: Subject, title: str, caption: str, rows: pl.DataFrame, measure: Measure, series: str
) -> list[Figure]:
    if not charts.can_show(rows):
        return []
    lines, is_coloured = [*varying(rows, ["model"]), "method"], charts.can_colour(rows[series])
    guide = None if measure.is_share else 0
    chart = charts.interval_chart(
        rows, measure, lines + [series] * (not is_coloured), series if is_coloured else None, guide=guide
    )
    return [Figure(title, f"{caption} Lines are 95% intervals.", chart, subject.of_metrics(measure.metric))]


def _figures(subject: Subject) -> Iterator[Part]:
    full = {"share": 1, "rationales": "own"}
    home = _rows(subject, "accuracy", _AT_HOME, **full)
    yield from _figure(subject, "Accuracy", "On the data set that was trained on.", home, ACCURACY, "dataset")
    simulated = "How much the chosen option's rationale helps a simulator to predict the choice."
    yield from _figure(subject, "Faithfulness", simulated, _rows(subject, "las"), _LAS, "dataset")
    if len((result := subject.table("faithfulness", pooled=False)).frame):
        yield Table(
            "Accuracy, LAS and NRG", _as_in_the_paper(result), "NRG is relative to the methods that have a LAS."
        )
        yield Table("The same with intervals and group sizes", result, folded=True)
    away = _rows(subject, "accuracy", ~_AT_HOME, **full).with_columns(
        transfer=pl.format("{} to {}", "trained_on", "dataset")
    )
    yield from _figure(subject, "Out of distribution", "With no further training.", away, ACCURACY, "transfer")
    drops = in_points(_rows(subject, "accuracy_drop"))
    drops = drops.with_columns(shuffle=charts.label(*varying(drops, ["dataset"]), "rationales"))
    relies = "A reasoner that relies on its rationales falls further when it gets others."
    yield from _figure(subject, "Shuffled rationales", relies, drops, _DROP, "shuffle")

    curves = _rows(subject, "accuracy", _AT_HOME, pl.col("method") != "prompted", rationales="own").with_columns(
        x="share"
    )
    if curves["share"].n_unique() > 1:
        curves = (
            curves
            if charts.can_colour(curves["method"])
            else curves.filter(~pl.col("method").is_in(["masking", "replacement"]))
        )
        x = charts.log_axis("Share of the training questions", curves["share"], style=".0%")
        panels = [
            charts.trend_chart(own, ACCURACY, x, "method", title=", ".join(title), small=True)
            for title, own in curves.partition_by("dataset", "model", as_dict=True).items()
        ]
        yield Figure("With less data", "The shares are nested.", charts.panels(panels), subject.of_metrics("accuracy"))


def _as_in_the_paper(result: Result) -> Result:
    index = ["model", "dataset", "method"]
    code = f"{result.code}.pivot('metric', index={index}, values='estimate')"
    return Result(result.frame.pivot("metric", index=index, values="estimate"), code)


def _examples(subject: Subject) -> Iterator[Examples]:
    """By PINTO if it ran, and else by another reasoner that reads the frozen model's rationales."""
    run, model = subject.run, subject.models["model"][-1]
    rows = run.connection.execute(
        """WITH answers AS (
            SELECT item, factors['dataset'] AS dataset, factors['option'] AS option, factors['correct'] AS correct,
                factors['method'] AS method, factors['seed'] AS seed, exp(logprob / n_tokens) AS weight
            FROM steps WHERE run = $1 AND model = $2 AND factors['rationales'] = 'own' AND factors['share'] = '1'
                AND factors['trained_on'] = dataset AND method NOT IN ('no-rationales', 'nile', 'distilled')
            QUALIFY rank() OVER (ORDER BY method != 'pinto', method, seed) = 1
        )
        SELECT factors['question'], method, list(trial_id ORDER BY trial_id), list(option ORDER BY trial_id),
            list(correct ORDER BY trial_id), list(weight ORDER BY trial_id)
        FROM answers JOIN named_requests AS own
            ON (own.item, factors['dataset'], factors['option']) = (answers.item, dataset, option)
        WHERE run = $1 AND model = $2 GROUP BY dataset, own.item, 1, 2 ORDER BY md5(dataset || own.item) LIMIT $3""",
        [run.name, model, _EXAMPLES],
    ).fetchall()
    shown = []
    for question, _, trials, options, marks, weights in rows:
        [example] = examples(run, [[(model, trial) for trial in trials]], ())
        labels = [
            f"{w / sum(weights):.0%}" + ", right" * (mark == "true") for mark, w in zip(marks, weights, strict=True)
        ]
        parts = zip(example.texts, labels, options, strict=True)
        shown.append(Example(question, [replace(text, label=label, context=f"{o}:") for text, label, o in parts]))
    if shown:
        caption = (
            f"Each option's rationale by {model}, and its probability under the reasoner of {rows[0][1]}. {SHADING}"
        )
        yield Examples("Examples", caption, shown)


def _method(subject: Subject) -> list[str]:
    notes = subject.run.notes
    sizes = "; ".join(
        f"{name}: {own['train']:,} and {own['validation']:,}" for name, own in notes["splits"].items() if own["train"]
    )
    return [
        f"The frozen model writes a rationale for every option. The reasoner, {notes['reasoner']}, reads each option's "
        "own and picks the highest mean log-probability; a tie counts as wrong. It is trained for up to "
        f"{notes['recipe']['epochs']} epoch{'s' * (notes['recipe']['epochs'] > 1)}, "
        f"seeded {', '.join(map(str, notes['seeds']))}. "
        f"Training and validation questions: {sizes or 'none'}.",
        "LAS is the gain of a trained simulator from the rationale, in predicting the method's own choice, averaged "
        "over the rationales that give the choice away alone and those that do not. NRG scales accuracy and LAS from "
        "the worst method to the best, and averages them. With one seed, the intervals leave out the spread between "
        "trainings.",
    ]


PAGE = StudyPage("PINTO", [ACCURACY], _method, findings=_findings, figures=_figures, examples=_examples)
