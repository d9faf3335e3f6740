"""Stored texts cut at their tokens, with each token's surprisal and the model's best alternatives."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice

import polars as pl

from logitbook.analysis.runs import Run
from logitbook.store.quoting import literal

# Sorts trials by a hash, so that examples come from all over a run and are the same in every report.
SHUFFLED = pl.col("trial_id") * 2654435761 % 2**32

_MOST_TEXTS = 6  # of a trial
_MOST_TOKENS = 120
_MOST_CONTEXT = 300
_REPEATED_CONTEXT = 16
_ALTERNATIVES = 5
_DARKEST_BITS = 20
_MOST_UNSCORED = 600  # characters
_ENDINGS = {"length": "truncated", "refused": "refused"}
_ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"

Trial = tuple[str, int]  # a model, and the trial's id


@dataclass(frozen=True)
class Piece:
    text: str
    bits: float | None = None
    rank: int | None = None
    alternatives: Sequence[tuple[str, float]] = ()  # with their probabilities

    @property
    def shade(self) -> float:
        return round(0.08 + 0.72 * min((self.bits or 0) / _DARKEST_BITS, 1), 2)


@dataclass(frozen=True)
class Text:
    model: str
    label: str
    context: str
    pieces: list[Piece]
    logprob: float | None


@dataclass(frozen=True)
class Example:
    heading: str
    texts: list[Text]


def sampled_trials(run: Run, model: str, count: int, each: Sequence[str] = ()) -> list[int]:
    """Picked by a hash: `count` trials, for each level of the factors in `each`."""
    rows = run.connection.execute(
        f"""FROM (SELECT DISTINCT trial_id, [factors[name] FOR name IN $3::VARCHAR[]] AS levels
            FROM scores WHERE run = $1 AND model = $2 AND factors['given'] IS DISTINCT FROM 'nothing')
        SELECT trial_id QUALIFY row_number() OVER (PARTITION BY levels ORDER BY md5(trial_id::VARCHAR)) <= {count}
        ORDER BY levels, trial_id""",
        [run.name, model, list(each)],
    )
    return [trial for (trial,) in rows.fetchall()]


def examples(
    run: Run, groups: Sequence[Sequence[Trial]], labels: Sequence[str], headings: Sequence[str] = ()
) -> list[Example]:
    """One for each group. The factors in `labels` may tell a trial's texts apart, and `headings` name the trial."""
    trials: dict[str, set[int]] = defaultdict(set)
    for model, trial in chain(*groups):
        trials[model].add(trial)
    requests, tokens = defaultdict(list), {}
    for model, ids in trials.items():
        rows = run.connection.execute(f"""
            FROM named_requests SELECT trial_id, request_id, item, factors, context,
                if(decoding IS NULL, continuation, text), logprob, if(decoding IS NULL, NULL, finish_reason), chosen
            WHERE {_among(run, model, "trial_id", ids)}
                AND result_id IS NOT NULL AND factors['given'] IS DISTINCT FROM 'nothing'
            QUALIFY row_number() OVER (PARTITION BY trial_id ORDER BY request_id) <= {_MOST_TEXTS}
            ORDER BY request_id
        """).fetchall()
        for trial, *request in rows:
            requests[model, trial].append(request)
        tokens[model] = _tokens(run, model, [row[1] for row in rows])

    found = []
    for group in groups:
        _, item, factors, *_ = requests[group[0]][0]
        about = [f"{name} {factors[name]}" for name in headings if name in factors]
        found.append(Example(", ".join([f"{factors['dataset']}, item {item}", *about]), []))
        seen = set()
        for model, trial in group:
            for request, _, factors, context, text, logprob, ending, is_chosen in requests[model, trial]:
                label = next((_label(name, factors[name]) for name in labels if name in factors), "")
                label = ", ".join(filter(None, [label, "chosen" if is_chosen else ""]))
                longest = _REPEATED_CONTEXT if context in seen else _MOST_CONTEXT
                seen.add(context)
                context = context if len(context) <= longest else _ELLIPSIS + context[-longest:]
                own = tokens[model][request]
                if ending:  # Its thinking, and what ended it, are no part of the text.
                    own = [token for token in own if token[1] > 0 and token[0] < len(text)]
                    context += "\n" * bool(context and not text[:1].isspace())
                found[-1].texts.append(
                    Text(model, label or _ENDINGS.get(ending, ""), context, _pieces(text, own), logprob)
                )
    return found


def example_sets(
    run: Run, sets: Sequence[Sequence[Sequence[Trial]]], labels: Sequence[str], headings: Sequence[str]
) -> list[list[Example]]:
    """As `examples` for each set, in one go, since a query costs much the same for one trial as for many."""
    found = iter(examples(run, list(chain(*sets)), labels, headings))
    return [list(islice(found, len(groups))) for groups in sets]


def _label(factor: str, level: str) -> str:
    return {"true": factor, "false": f"not {factor}"}.get(level, level.replace("_", " "))


def _among(run: Run, model: str, column: str, ids: Iterable[int]) -> str:
    """One model and a spelled-out list, so that DuckDB skips the rest of a large store."""
    return f"run = {literal(run.name)} AND model = {literal(model)} AND {column} IN {list(map(int, ids))}"


def _tokens(run: Run, model: str, requests: list[int]) -> dict[int, list[tuple]]:
    chosen = f"{_among(run, model, 'request_id', requests)} AND position < {_MOST_TOKENS}"
    rows = run.connection.execute(f"""
        SELECT request_id, char_start, char_end, token, logprob, rank, alternatives
        FROM (FROM tokens WHERE {chosen} AND char_end IS NOT NULL) LEFT JOIN (
            SELECT request_id, position, list((coalesce(token, ''), exp(logprob)) ORDER BY rank) AS alternatives
            FROM top_tokens WHERE {chosen} AND rank <= {_ALTERNATIVES} GROUP BY ALL
        ) USING (request_id, position) ORDER BY position
    """)
    tokens = defaultdict(list)
    for request, *token in rows.fetchall():
        tokens[request].append(tuple(token))
    return tokens


def _pieces(text: str, tokens: list[tuple]) -> list[Piece]:
    """The tokens of one character are shown as one. A token with no characters, such as an end mark, shows its name."""
    pieces, start = [], 0
    for (end, is_empty), group in groupby(tokens, lambda token: (max(token[1], 0), token[0] >= token[1])):
        _, _, names, logprobs, ranks, alternatives = zip(*group, strict=True)
        bits = None if None in logprobs else -sum(logprobs) / math.log(2)
        pieces.append(Piece(names[0] if is_empty else text[start:end], bits, ranks[0], alternatives[0] or ()))
        start = start if is_empty else max(start, end)
    rest, room = text[start:], 3 if tokens else _MOST_UNSCORED
    return (
        [*pieces, Piece(rest if len(rest) <= room else f"{rest[:room] * (not tokens)} {_ELLIPSIS}")] if rest else pieces
    )
