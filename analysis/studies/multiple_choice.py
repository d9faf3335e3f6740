"""Accuracy under each way of scoring an option. All come from the same stored values."""

import polars as pl

from logitbook.analysis.calibration import BRIER, ECE, reliability
from logitbook.analysis.metrics import RATE, TIE
from logitbook.analysis.sample import Sample, lead, observed
from logitbook.analysis.study import Analysis

SCORINGS = {
    "sum": pl.col("logprob"),
    "per-token": pl.col("logprob") / pl.col("n_tokens"),
    "per-byte": pl.col("logprob") / pl.col("option_bytes"),
    "pmi": pl.col("logprob") - pl.col("prior"),  # Holtzman et al. (2021)
}


def observe(sample: Sample) -> pl.DataFrame:
    scores = sample.options(
        """factors['option'] AS option, factors['given'] AS given, factors['correct'] = 'true' AS correct,
        strlen(ltrim(continuation, ' ')) AS option_bytes""",
    )
    priors = scores.filter(given="nothing").select("model", "trial_id", "option", prior="logprob")
    options = scores.filter(given="question").join(priors, ["model", "trial_id", "option"], how="left")

    tables = []
    for name, score in SCORINGS.items():
        # A reply in text is one decision, with no ties and no confidence. It stands under the usual scoring.
        rows = options if name == "sum" else options.filter(in_text=False)
        margin = lead(score, pl.col("correct"))
        confidence = 1 / (score - score.max()).exp().sum()  # the best option's share of all the options' probability
        questions = sample.per_trial(rows.sort("option"), pl.col("in_text").any(), margin=margin, confidence=confidence)
        scored = questions.filter(in_text=False)
        right, tied = pl.col("margin") > TIE, pl.col("margin").abs() <= TIE
        own = [observed(questions, sample.keys, "accuracy", right), observed(scored, sample.keys, "tie_rate", tied)]
        if name == "sum":  # The other scores are no log-probabilities.
            own += [observed(scored, sample.keys, kind, pl.col("confidence"), right) for kind in ("brier", "ece")]
        tables.append(pl.concat(own).with_columns(scoring=pl.lit(name, pl.Enum(list(SCORINGS)))))
    return pl.concat(tables)


ANALYSIS = Analysis(
    observe,
    metrics={"accuracy": RATE, "tie_rate": RATE, "brier": BRIER, "ece": ECE},
    headline=("accuracy",),
    own_factors=("scoring",),
    tables={"reliability": reliability},
)
