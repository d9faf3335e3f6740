"""What an analysis has to allow for in a served model's results: answers in text, gaps, and a model that changed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import duckdb
import polars as pl

from logitbook.store.quoting import literal

# For a row of `named_requests` or `steps`. The option that a reply in text names scores 1, and the others 0.
SCORE = "if(text IS NULL, logprob, coalesce(chosen, false)::DOUBLE)"


@dataclass(frozen=True)
class Serving:
    """Of one run and its steps."""

    connection: duckdb.DuckDBPyConnection
    run: str

    @cached_property
    def is_involved(self) -> bool:
        query = f"FROM ({self._workers}) JOIN raw_scorers USING (scorer) WHERE endpoint IS NOT NULL LIMIT 1"
        return bool(self.connection.sql(query).fetchall())

    @property
    def _workers(self) -> str:
        return f"""
            SELECT model, '' AS step, model AS worker, scorer, design FROM named_runs WHERE run = {literal(self.run)}
            UNION ALL SELECT model, step, step_model, scorer, design FROM named_steps WHERE run = {literal(self.run)}"""

    @property
    def _replies(self) -> str:
        return f"""({self._workers}) JOIN raw_scorers USING (scorer) JOIN raw_requests USING (design)
            JOIN raw_results USING (scorer, input) WHERE endpoint IS NOT NULL AND finish_reason IS NOT NULL"""

    @property
    def unscored_trials(self) -> str:
        """A query for the models' trials whose scores cannot be compared.

        Some score is missing, or the texts differ in a first token that the server did not score. A user who chose
        to have no start token has accepted the latter. A spelling does not tell parts of characters apart. Where
        sums are compared between models, that token does not cancel out if another model scored it.
        """
        if not self.is_involved:
            return "SELECT '' AS model, 0 AS trial_id WHERE false"
        unscored = "(FROM raw_tokens WHERE position = 0 AND logit IS NULL)"
        n_unscored = """count(DISTINCT (spelling, left(continuation, char_end)))
            FILTER (position = 0 AND start_rule != 'never')"""
        scored_by_others = f"""SELECT trial_id FROM named_requests ANTI JOIN {unscored} USING (result_id)
            WHERE run = {literal(self.run)} AND result_id IS NOT NULL
                AND run IN (SELECT run FROM named_runs WHERE study IN ('score', 'surprisal'))"""
        return f"""
            SELECT model, trial_id FROM (FROM {self._replies} AND step = '' AND decoding IS NULL AND text IS NULL)
            LEFT JOIN {unscored} USING (result_id)
            GROUP BY model, trial_id
            HAVING count(logprob) < count(*) OR {n_unscored} > 1
                OR ({n_unscored} > 0 AND trial_id IN ({scored_by_others}))"""

    @cached_property
    def _choices(self) -> pl.DataFrame:
        """A row for each question that was answered in text. A step keeps no log-probabilities to observe."""
        return self.connection.sql(f"""
            SELECT model, step, worker, trial_id, (count(chosen) = 0)::BIGINT AS unparsed, count(*) AS options,
                if(step = '', count(*) - count(logprob), NULL) AS not_observed
            FROM {self._replies} AND decoding IS NULL AND text IS NOT NULL
            GROUP BY model, step, worker, trial_id, messages
        """).pl()

    @property
    def answering_in_text(self) -> list[str]:
        return self._choices.filter(step="")["model"].unique().to_list() if self.is_involved else []

    def counts(self) -> pl.DataFrame | None:
        """For each trial, its replies that name no option, and its options that have no log-probability."""
        if not self.is_involved or self._choices.is_empty():
            return None
        columns = [name for name in ("unparsed", "not_observed") if self._choices[name].count()]
        return self._choices.group_by("model", "trial_id").agg(pl.sum(*columns))

    def remarks(self) -> Iterator[str]:
        """What a reader of the estimates should know."""
        if not self.is_involved:
            return
        changed = self.connection.sql(f"""
            SELECT worker, list(DISTINCT served_model ORDER BY served_model) FILTER (served_model IS NOT NULL) AS ids,
                count(*) FILTER (finish_reason = 'refused')
            FROM {self._replies} GROUP BY worker ORDER BY worker
        """)
        for worker, ids, n_refused in changed.fetchall():
            if len(ids or ()) > 1:
                yield f"The model behind {worker} changed. Its results come from {' and '.join(ids)}."
            if n_refused:
                yield f"{worker} refused {n_refused:,} requests."
        # A chat template may open the thinking unseen. Then only its closing mark shows it.
        cut = self.connection.sql(f"""
            SELECT worker, count(*) FILTER (finish_reason = 'length' AND thinking IS NULL) AS n
            FROM {self._replies} AND decoding IS NOT NULL AND messages IS NOT NULL
            GROUP BY worker HAVING n > 0 AND count(thinking) > 0 ORDER BY worker
        """)
        for worker, n in cut.fetchall():
            yield (
                f"{worker} gave {n:,} replies that reached the token limit with no thinking set apart, while others "
                "have some. They count as answers, but may be unfinished thinking."
            )
        own_options = pl.col("options").filter(step="").sum()
        totals = self._choices.group_by("worker").agg(pl.len(), pl.sum("unparsed", "not_observed"), of=own_options)
        for worker, n, unparsed, not_observed, options in totals.sort("worker").rows():
            yield (
                f"{worker} answered in text, so its choices are its replies, whatever the scoring is called. "
                f"{unparsed:,} of {n:,} replies name no option and count as wrong."
            ) + f" {not_observed:,} of {options:,} options were not observed among its top log-probabilities." * (
                options > 0
            )
        gaps = self.connection.sql(f"SELECT model, count(*) FROM ({self.unscored_trials}) GROUP BY ALL ORDER BY ALL")
        for model, n in gaps.fetchall():
            yield (
                f"{n:,} trials of {model} are left out, since its server did not score a token that they depend on. "
                "If that is a text's first, and the server adds no start token, give one with --start-text, "
                "or give all models --set start_token=never."
            )
