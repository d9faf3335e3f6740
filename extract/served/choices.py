"""Options to score, put to a chat-only model as one question that it answers in text."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Self

import pyarrow as pa

from logitbook.extract.compressed import CompressedTable
from logitbook.extract.design import Design
from logitbook.extract.messages import stored_messages
from logitbook.store.errors import InputError
from logitbook.store.keys import digest, input_key
from logitbook.store.text.units import one_line

VERSION = 2  # Raise it with any change to the wording, or to how a reply is read.

_BY_LETTER = "Reply with its letter and nothing else."
_OPTIONS = "Which of these is the answer?"
# Where options are phrases, they get letters. Elsewhere they are labels, whose own words are what is studied.
_LETTERED = {
    "multiple-choice": _OPTIONS,
    "rationale-utility": _OPTIONS,
    "minimal-pairs": "Which of these is more acceptable{after_context}?",
}
_DENIAL = r"(?:not|no|never|wrong|false|incorrect|bad|worse|worst|least|other|another|unlikely|unacceptable) "
_ANNOUNCEMENT = re.compile(
    rf"(?:the )?(?:(?!{_DENIAL})\w+ )?(?:answer|option|choice|label)(?: is:?|:)?\s+", re.IGNORECASE
)
_LETTER = re.compile(r"(?<!\S)\(?([A-Z])[.):](?:\s|$)")
_DECORATION = " \t*_`'\".!()[]"


@dataclass(frozen=True)
class Question:
    labels: dict[str, str]  # what to reply, by option
    is_lettered: bool

    @classmethod
    def of(cls, messages: str) -> Self:
        """Read back from its wording, so that it is whole even where a shard has only some of the options."""
        _, *lines = json.loads(messages)[-1]["content"].rpartition("\n\n")[2].split("\n")
        if lines[-1] == _BY_LETTER:
            return cls({line[len("A. ") :]: line[0] for line in lines[:-1]}, is_lettered=True)
        return cls({line: line for line in lines}, is_lettered=False)

    def label(self, continuation: str) -> str:
        return self.labels[one_line(continuation)]

    def answer(self, reply: str) -> str | None:
        """The label that the reply's first line is, or announces. A reply that starts by listing them chooses none."""
        first, second, *_ = [*map(str.strip, reply.strip().split("\n")), ""]
        listed = {
            _gist(entry): label
            for option, label in self.labels.items()
            for entry in (option, label, *(f"{label}{mark} {option}" for mark in ".):"))
        }
        following = listed.get(_gist(second)) if second else None
        named = self._named_in(first)
        return named if following in (None, named) else None

    def _named_in(self, line: str) -> str | None:
        """Nothing is guessed from a mere mention."""
        bare = line.replace("**", "").strip(_DECORATION)
        announced = bare[match.end() :].strip(_DECORATION) if (match := _ANNOUNCEMENT.match(bare)) else bare
        names = [(name, label) for option, label in self.labels.items() for name in (label, option)]
        for said in (line, bare, announced):
            if said in self.labels.values():
                return said
            if len(found := {label for name, label in names if _gist(name) == _gist(said) != ""}) == 1:
                return found.pop()
        lead = re.match(r"([A-Z])[.):]\s(?!(?:or|and) \(?[A-Z]\b)(.*)", announced) if self.is_lettered else None
        return lead[1] if lead and lead[1] in self.labels.values() and self._agrees(lead[1], lead[2]) else None

    def _agrees(self, letter: str, rest: str) -> bool:
        """Small models give one option's letter and another's text, or go through them all."""
        named = self._begun(rest)
        listed = {mark[1] for mark in _LETTER.finditer(rest) if mark[1] in self._begun(rest[mark.end() :])}
        return (not named or letter in named) and listed <= {letter}

    def _begun(self, text: str) -> set[str]:
        """The labels of the longest option that the text starts with."""
        begun = [option for option in map(_gist, self.labels) if re.match(rf"{re.escape(option)}(?!\w)", _gist(text))]
        return {label for option, label in self.labels.items() if _gist(option) == max(begun, key=len, default=None)}


def in_text(design: Design) -> Design:
    return replace(
        design,
        parts=lambda room, share: (_as_questions(part, design.study) for part in design.parts(room, share)),
        key=digest(design.key, "in text", VERSION),
    )


def _as_questions(part: CompressedTable, study: str) -> CompressedTable:
    """A request gets its question as its messages, and the question's key after its own.

    Requests that only calibrate scores are put in no question.
    """
    requests = part.select(part.schema.names)
    rows = requests.select(["trial_id", "context", "continuation", "messages", "factors", "input", "where"]).to_pylist()
    groups = defaultdict(list)
    for row in rows:
        calibrates = study != "minimal-pairs" and ("given", "nothing") in row["factors"]
        groups[None if calibrates else (row["trial_id"], row["context"], row["messages"])].append(row)
    for row in groups.pop(None, []):
        row.update(messages=None, input=row["input"] + b"\0")
    for group in groups.values():
        messages = _question(group, study)
        for row in group:
            row.update(messages=messages, input=row["input"] + input_key("", "", messages, str(VERSION)))
    for name in ("messages", "input"):
        column = requests.schema.field(name)
        values = pa.array([row[name] for row in rows], column.type)
        requests = requests.set_column(requests.column_names.index(name), column, values)
    return CompressedTable(requests.to_batches(), part.schema)


def _question(group: list[dict], study: str) -> str:
    first, options = group[0], list(dict.fromkeys(one_line(row["continuation"]) for row in group))
    turns = json.loads(first["messages"]) if first["messages"] else [{"role": "user", "content": first["context"]}]
    if turns[-1]["role"] != "user":
        raise InputError(f"{first['where']}: to be answered in text, a chat has to end with a turn of the user's.")
    if study == "minimal-pairs":  # The acceptable one would always come first.
        options.sort(key=lambda option: digest(first["context"], option))
    before = turns[-1]["content"].rstrip()
    if study in _LETTERED and len(options) <= len(ascii_uppercase):
        lines = [f"{letter}. {option}" for letter, option in zip(ascii_uppercase, options, strict=False)]
        asked = _LETTERED[study].format(after_context=" after that" * bool(before))
        lines = [asked, *lines, _BY_LETTER]
    else:
        lines = ["What comes next? Reply with exactly one of these and nothing else:", *sorted(options)]
    turns[-1]["content"] = "\n\n".join(filter(None, [before, "\n".join(lines)]))
    return stored_messages(turns)


def _gist(text: str) -> str:
    return text.strip(_DECORATION).casefold()
