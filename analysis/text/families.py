"""The families of metrics that a study of generated text picks from, and its analysis."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from logitbook.analysis.intervals import chi_square, within
from logitbook.analysis.metrics import MEAN, NOT_NEGATIVE, PERPLEXITY, RATE, TIE, Metric
from logitbook.analysis.sample import TRIAL, Sample, lead
from logitbook.analysis.served import SCORE
from logitbook.analysis.study import Analysis
from logitbook.analysis.text import constraints, ngrams, overlap, trees
from logitbook.analysis.text.imported import judged_alike
from logitbook.analysis.text.outputs import COUNTED, Outputs, read_outputs
from logitbook.store.text.wordnet import has_wordnet

_HEIGHTS = ["2", "1", "3", "4", "5", "6", "7", "8"]
_PERCENT = replace(MEAN, interval=within(0, 100))

Found = Iterator[pl.DataFrame]


def _length(outputs: Outputs) -> Found:
    yield outputs.observed(outputs.rows, "words", pl.col("text").str.count_matches(r"\S*[\p{L}\p{N}]\S*"))
    if outputs.notes.get("pattern"):
        yield outputs.observed(outputs.rows, "pattern_found", pl.col("answer").is_not_null())


def _exact_match(outputs: Outputs) -> Found:
    rows, references, owners = outputs.referenced
    answers, typed = rows["answer"].gather(owners), references.str.strip_chars()
    whole = typed.str.replace(r"^(-?[0-9]+)\.0$", "$1")  # pandas saves 18 as 18.0 in a column that has a fraction.
    equal = ((answers == typed) | (answers == whole)).fill_null(False)
    yield outputs.observed(rows, "exact_match", _best(equal.to_numpy(), owners))


def _repetition(outputs: Outputs) -> Found:
    rows, terms = outputs.rows, ngrams.repetitions(outputs.rows["text"])
    repeated, every = np.split(terms, 2)
    for n, own, total in zip(ngrams.REPETITION_ORDERS, repeated, every, strict=True):
        yield outputs.observed(rows, f"rep_{n}", 100 * own, total)
    yield outputs.with_terms(rows, "diversity", ngrams.diversity(np.concatenate([repeated, every.clip(1)])), terms)


def _bleu(outputs: Outputs) -> Found:
    rows, _, owners = outputs.referenced
    terms = ngrams.bleu_terms(*outputs.tokenised, owners)
    yield outputs.with_terms(rows, "bleu", ngrams.bleu(terms), terms)


def _meteor(outputs: Outputs) -> Found:
    (rows, _, owners), (own, theirs), synonyms = outputs.referenced, outputs.tokenised, has_wordnet()
    scores = overlap.meteor(own.gather(owners).to_list(), theirs.to_list(), synonyms=synonyms)
    yield outputs.observed(rows, "meteor" if synonyms else "meteor_no_synonyms", _best(scores, owners))


def _rouge(outputs: Outputs) -> Found:
    rows, _, owners = outputs.referenced
    own, theirs = (overlap.stems(words.list.join(" ")) for words in outputs.tokenised)
    for name, scores in overlap.rouge(own.gather(owners), theirs).items():
        yield outputs.observed(rows, name, _best(scores, owners))


def _copy(outputs: Outputs) -> Found:
    texts = pl.col("text"), pl.col("asked_source").str.normalize("NFC").str.strip_chars()
    own, source = (text.str.to_lowercase().str.replace_all(r"[^\p{L}\p{M}\p{N}]\p{M}*", "") for text in texts)
    is_copy = pl.when(source == "").then(texts[0] == texts[1]).otherwise(own == source)
    yield outputs.observed(outputs.having("source"), "copy_rate", is_copy)


def _coverage(outputs: Outputs) -> Found:
    rows = outputs.having("keywords")
    present, wanted = constraints.coverage(rows["text"], rows["asked_keywords"])
    yield outputs.observed(rows, "keyword_coverage", present, wanted)
    yield outputs.observed(rows, "all_keywords", present == wanted)


def _count(outputs: Outputs) -> Found:
    rows = outputs.having("count")
    found = map(constraints.produced, rows["text"], rows["asked_units"], rows["asked_prefix"], rows["asked_last_word"])
    measured = pl.DataFrame(list(found), {"produced": pl.Int64, "ends_right": pl.Boolean}, orient="row")
    rows, requested = rows.hstack(measured), pl.col("asked_count").cast(pl.Int64)
    is_exact, ends_right = pl.col("produced") == requested, pl.col("ends_right")
    counts = rows.select(requested=requested, produced="produced")
    yield outputs.observed(rows, "count_success", is_exact).hstack(counts)
    yield outputs.observed(rows, "last_word_success", ends_right)
    yield outputs.observed(rows.drop_nulls("ends_right"), "both_success", is_exact & ends_right)
    yield outputs.observed(rows, "mse", (pl.col("produced") - requested) ** 2)


def _judge(outputs: Outputs) -> Found:
    """An empty output fails, and so does a tie."""
    columns = f"step, continuation, factors['class'] AS class, coalesce(value, {SCORE}) AS score"
    rows, scores = outputs.step("judge", columns, having=["label"])
    rows = judged_alike(rows, scores, outputs.sample.run)
    margin = lead(pl.col("score"), pl.col("class") == pl.col("asked_label"))
    margins = scores.join(rows.select(*TRIAL, "asked_label"), TRIAL).group_by(TRIAL).agg(margin=margin)
    yield outputs.observed(rows.join(margins, TRIAL, how="left"), "success", (pl.col("margin") > TIE).fill_null(False))


def _fluency(outputs: Outputs) -> Found:
    rows, scores = outputs.step("fluency", "-logprob AS nats, if(logprob IS NULL, 0, n_tokens) AS n_tokens")
    rows = rows.join(scores, TRIAL, how="left")
    yield outputs.observed(rows, "perplexity", pl.col("nats").fill_null(0), pl.col("n_tokens").fill_null(0))


def _coherence(outputs: Outputs) -> Found:
    rows, cosines = outputs.step("coherence", "value AS cosine")
    rows = rows.join(cosines, TRIAL, how="left")
    yield outputs.observed(rows, "coherence", pl.col("cosine").fill_null(0), pl.col("cosine").is_not_null())


def _ted(outputs: Outputs) -> Found:
    rows = outputs.rows
    if outputs.notes.get("parser"):
        rows, parses = outputs.step("parse", "factors['of'] AS role, text AS parse")
        for role in ("output", "reference", "exemplar"):
            own = parses.filter(role=role).select(*TRIAL, "parse")
            rows = (
                rows.join(own, TRIAL, how="left")
                .with_columns(pl.coalesce("parse", f"asked_{role}_parse").alias(f"asked_{role}_parse"))
                .drop("parse")
            )
    for height in map(int, outputs.sample.wanted("height", _HEIGHTS)):
        for metric, role in {"ted_r": "reference", "ted_e": "exemplar"}.items():
            parsed = rows.drop_nulls(columns := ["asked_output_parse", f"asked_{role}_parse"])
            distances = np.array([trees.distance(own, other, height) for own, other in parsed.select(columns).rows()])
            yield outputs.observed(parsed, metric, distances).with_columns(height=height)


def _best(scores: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Of each output's references."""
    return np.maximum.reduceat(scores.astype(float), np.unique(owners, return_index=True)[1])


class _Family(NamedTuple):
    observe: Callable[[Outputs], Found]
    metrics: dict[str, Metric]


_FAMILIES = {
    "exact_match": _Family(_exact_match, {"exact_match": RATE}),
    "count": _Family(
        _count,
        {
            **dict.fromkeys(["count_success", "last_word_success", "both_success"], RATE),
            "mse": replace(MEAN, interval=chi_square),
        },
    ),
    "judge": _Family(_judge, {"success": RATE}),
    "coverage": _Family(_coverage, {"keyword_coverage": RATE, "all_keywords": RATE}),
    "bleu": _Family(_bleu, {"bleu": ngrams.BLEU}),
    "meteor": _Family(_meteor, dict.fromkeys(["meteor", "meteor_no_synonyms"], _PERCENT)),
    "rouge": _Family(_rouge, dict.fromkeys(["rouge_1", "rouge_2", "rouge_l"], _PERCENT)),
    "ted": _Family(_ted, dict.fromkeys(["ted_r", "ted_e"], NOT_NEGATIVE)),
    "copy": _Family(_copy, {"copy_rate": RATE}),
    "repetition": _Family(
        _repetition, {**dict.fromkeys(["rep_2", "rep_3", "rep_4"], _PERCENT), "diversity": ngrams.DIVERSITY}
    ),
    "coherence": _Family(_coherence, {"coherence": replace(MEAN, interval=within(-1, 1))}),
    "fluency": _Family(_fluency, {"perplexity": PERPLEXITY}),
    "length": _Family(_length, {"pattern_found": RATE, "words": NOT_NEGATIVE}),
}


def writing_analysis(conditions: tuple[str, ...], headline: tuple[str, ...], **more: Any) -> Analysis:
    """A run's notes name its families. `height` is a condition that only the tree distances have."""

    def observe(sample: Sample) -> pl.DataFrame:
        groups = read_outputs(sample, [name for name in conditions if name != "height"])
        nothing = groups[0].observed(groups[0].rows.clear(), "", 0)
        tables = [nothing.with_columns(terms=pl.lit(None, pl.List(pl.Float64)), height=pl.lit(None, pl.Int32))]
        for outputs in (outputs for outputs in groups if len(outputs.rows)):
            families = [_FAMILIES[name] for name in [*outputs.notes["metrics"], "length"] if name in _FAMILIES]
            tables += [table for one in families if sample.wants(one.metrics) for table in one.observe(outputs)]
        return pl.concat(tables, how="diagonal_relaxed")

    metrics: Mapping[str, Metric] = {name: m for family in _FAMILIES.values() for name, m in family.metrics.items()}
    return Analysis(observe, dict(metrics), headline, conditions, conditions, counted=COUNTED, **more)
