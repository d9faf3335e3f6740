"""What the in-context learning studies' pages share."""

from collections.abc import Iterator

import polars as pl

from logitbook.analysis.observations import POOLED
from logitbook.reports.parts import Note
from logitbook.reports.subject import Subject


def cut_warning(subject: Subject) -> Iterator[Note]:
    query = """SELECT model, count(DISTINCT trial_id) FILTER (factors['real_k'] != factors['k']) AS cut,
        cut / count(DISTINCT trial_id)
        FROM scores WHERE run = ? AND factors['given'] = 'query' GROUP BY model ORDER BY model"""
    shares = subject.run.connection.execute(query, [subject.run.name]).fetchall()
    if cut := [f"{share:.1%} of {model}'s trials" for model, count, share in shares if count]:
        text = (
            f"Demonstrations were left out to fit the window in {', '.join(cut)}. k is the number asked for, and "
            "real_k the mean number shown. Models are compared only where they saw the same demonstrations."
        )
        yield Note("", [text], is_warning=True)


def shown_k() -> pl.Expr:
    """k in words, with the real number where that is lower."""
    real = pl.format(" (really {})", pl.col("real_k").round(1))
    return pl.format("k = {}{}", "k", pl.when(pl.col("real_k") < pl.col("k") - 0.05).then(real).otherwise(pl.lit("")))


def of_all_datasets(estimates: pl.DataFrame) -> pl.DataFrame:
    """On a curve, a mean over fewer data sets would look like an effect."""
    return estimates.filter(pl.col("n_datasets") == pl.col("n_datasets").max())


def each_dataset(estimates: pl.DataFrame) -> pl.DataFrame:
    return estimates.filter(pl.col("dataset") != POOLED)


SHARED_METHOD = (
    "The prediction is the label whose whole text has the highest summed log-probability, and a tie is wrong. No "
    "demonstration has the text of its query. Means over data sets weigh each equally, and chance is the mean of one "
    "over the number of classes. Macro-F1 is over the classes among the test items' true labels, and is the "
    "mean of each template's and seed's own."
)
