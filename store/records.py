"""What extraction hands to the store. Names and types follow the tables in `migrations/`."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import ClassVar, get_type_hints

import pyarrow as pa

GIVEN = "given"  # the kind of model, and the finish reason, of texts from elsewhere
LABELLED = "labelled examples"  # stands as the writer of the texts that test a judge
SERVED = "served"  # the kind of a model behind an endpoint
IMPORTED = "imported"  # the family of a run that joins whatever else has its name
PATTERNS = ("pattern", "reference_pattern")  # the settings that imports share with a run's models
# SQL for what a request asks: its context, or else its chat's last turn by the user
PROMPT = """coalesce(
    nullif(context, ''),
    list_filter(
        from_json(if(context = '', messages, NULL), '[{"role": "VARCHAR", "content": "VARCHAR"}]'),
        lambda turn: turn.role = 'user'
    )[-1].content,
    if(context = '', messages, NULL) ->> '$[#-1].content',
    ''
)"""

TEXT_MAP = pa.map_(pa.string(), pa.string())

REQUESTS = pa.schema(
    {
        "request_id": pa.int64(),
        "trial_id": pa.int64(),
        "item": pa.string(),
        "input": pa.binary(),
        "context": pa.large_string(),
        "continuation": pa.large_string(),
        "messages": pa.large_string(),
        "decoding": pa.string(),
        "factors": TEXT_MAP,
        "words": pa.list_(pa.string()),
        "word_factors": pa.list_(TEXT_MAP),
    }
)

TOKEN = pa.struct(
    {
        "position": pa.int32(),
        "token_id": pa.int32(),
        "char_start": pa.int32(),
        "char_end": pa.int32(),
        "logit": pa.float32(),
        "log_normalizer": pa.float32(),
        "rank": pa.int32(),
        "entropy": pa.float32(),
        "word_end_logprob": pa.float32(),
        "top_ids": pa.list_(pa.int32()),
        "top_logits": pa.list_(pa.float32()),
        "logits": pa.large_list(pa.float32()),
    }
)
# A local token is spelled by its vocabulary. A served one brings its own spellings.
SPELLED_TOKEN = pa.struct([*TOKEN, ("spelling", pa.string()), ("top_spellings", pa.list_(pa.string()))])

# A result travels with its tokens, so neither can be stored without the other.
RESULTS = pa.schema(
    {
        "scorer": pa.string(),
        "input": pa.binary(),
        "top_k": pa.int32(),
        "has_logits": pa.bool_(),
        "logprob": pa.float64(),
        "n_tokens": pa.int32(),
        "n_bytes": pa.int32(),
        "n_cut": pa.int32(),
        "word_start_logprob": pa.float32(),
        "merged_join": pa.bool_(),
        "has_unknown": pa.bool_(),
        "has_special": pa.bool_(),
        "text": pa.large_string(),
        "thinking": pa.large_string(),
        "finish_reason": pa.string(),
        "value": pa.float64(),
        "chosen": pa.bool_(),
        "served_model": pa.string(),
        "system_fingerprint": pa.string(),
        "prompt_tokens": pa.int32(),
        "completion_tokens": pa.int32(),
        "tokens": pa.list_(SPELLED_TOKEN),
    }
)
_UNLESS_GIVEN = {
    **dict.fromkeys(["n_tokens", "n_bytes", "n_cut"], 0),
    **dict.fromkeys(["merged_join", "has_unknown", "has_special"], False),
    "tokens": [],
}

_ARROW_TYPES: dict[object, pa.DataType] = {
    str: pa.string(),
    str | None: pa.string(),
    int: pa.int64(),
    int | None: pa.int64(),
    float: pa.float64(),
    datetime: pa.timestamp("us"),
    dict[str, str]: TEXT_MAP,
}


@dataclass(frozen=True)
class Detail:
    """How much is kept about each token. It is outside the key: a richer result serves a request for less."""

    top_k: int = 10
    logits: bool = False


def results_table(scorer: str, inputs: list[bytes], detail: Detail, **columns: object) -> pa.Table:
    """Each kind of result has only some of the columns."""
    alike = _UNLESS_GIVEN | {"scorer": scorer, "top_k": detail.top_k, "has_logits": detail.logits}
    columns["input"] = inputs
    for name in set(RESULTS.names) - set(columns):
        columns[name] = pa.repeat(pa.scalar(alike.get(name), RESULTS.field(name).type), len(inputs))
    return pa.table(columns, RESULTS)


@dataclass(frozen=True)
class Record:
    """A row of one of the small tables."""

    table: ClassVar[str]

    @classmethod
    def schema(cls) -> pa.Schema:
        types = get_type_hints(cls)
        return pa.schema({column.name: _ARROW_TYPES[types[column.name]] for column in fields(cls)})


@dataclass(frozen=True)
class RunRecord(Record):
    table = "runs"

    name: str
    model: str
    scorer: str
    design: str
    family: str
    study: str
    n_requests: int
    item_limit: int | None
    settings: str
    data: str
    notes: str
    factor_types: dict[str, str]
    word_factor_types: dict[str, str]
    revision: str | None
    step: int | None
    model_info: dict[str, str]
    model_info_types: dict[str, str]
    started_at: datetime
    parent: str = ""
    purpose: str = ""


@dataclass(frozen=True)
class ScorerRecord(Record):
    table = "scorers"

    scorer: str
    fingerprint: str
    kind: str
    vocabulary: str | None = None
    architecture: str | None = None
    parameters: int | None = None
    dtype: str | None = None
    device: str | None = None
    engine: str | None = None
    context_window: int | None = None
    stride: int | None = None
    start_token: str | None = None
    start_rule: str | None = None
    versions: str | None = None
    endpoint: str | None = None


@dataclass(frozen=True)
class TrainingRecord(Record):
    table = "training"

    training: str
    folder: str
    base_model: str
    study: str
    settings: str
    epoch: int
    step: int
    metric: str
    value: float
