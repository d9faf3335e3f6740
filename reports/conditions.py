"""Which of the user's own columns look like the conditions of an experiment."""

from collections.abc import Collection

from logitbook.reports.subject import Subject
from logitbook.store.text.names import ITEM_COLUMNS, normal

_MOST_LEVELS = 8
_MOST_CONDITIONS = 3


def own_conditions(subject: Subject, *, of_words: bool) -> list[str]:
    """Factors with a few levels that recur, as far as the estimates are not yet split by them. Numbers come last."""
    run = subject.run
    types = {
        name: kind
        for name, kind in sorted(run.factors.items(), key=lambda factor: factor[1] not in ("VARCHAR", "BOOLEAN"))
        if name not in subject.observations.by and normal(name) not in (*ITEM_COLUMNS, "seed")
    }
    of_trials = [name for name in types if name in run.factor_types]
    marks = [name for name in types if of_words and name not in of_trials and types[name] in ("VARCHAR", "BOOLEAN")]
    one_a_trial = "count(DISTINCT (trial_id, level)) = count(DISTINCT trial_id)"
    requests = "(SELECT run, model, trial_id, factors FROM named_runs JOIN raw_requests USING (design))"
    found = _with_few_levels(subject, requests, of_trials, one_a_trial)
    found |= _with_few_levels(subject, "words", marks)
    return [name for name in types if name in found][:_MOST_CONDITIONS]


def varied_factors(subject: Subject) -> list[str]:
    """The study's own, and the crossed ones."""
    return [*subject.analysis.own_factors, *(name for name in subject.factors if name != "dataset")]


def naming_factors(subject: Subject) -> list[str]:
    """Those that tell the trials of one item apart, for an example's heading."""
    named = [name for name in subject.run.factor_types if normal(name) in ("condition", "cond")]
    return list(dict.fromkeys([*varied_factors(subject), *named, *own_conditions(subject, of_words=False)]))


def _with_few_levels(subject: Subject, view: str, names: Collection[str], also: str = "true") -> set[str]:
    if not names:
        return set()
    rows = subject.run.connection.execute(
        f"""SELECT name FROM (
            SELECT trial_id, name, factors[name] AS level FROM {view}, unnest($3::VARCHAR[]) AS wanted(name)
            WHERE run = $1 AND model = $2 AND level IS NOT NULL
        ) GROUP BY name HAVING count(DISTINCT level) BETWEEN 2 AND {_MOST_LEVELS}
            AND count(DISTINCT (trial_id, level)) >= 2 * count(DISTINCT level) AND {also}""",
        [subject.run.name, subject.models["model"][-1], list(names)],
    )
    return {name for (name,) in rows.fetchall()}
