"""A file's bytes as text."""

import codecs
import io
import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from logitbook.store.errors import InputError

log = logging.getLogger(__name__)

AUTO = "auto"


@dataclass(frozen=True)
class TextFile:
    path: Path
    utf8: bytes  # without a byte-order mark
    encoding: str  # of the file

    @classmethod
    def read(cls, path: Path, encoding: str = AUTO, option: str | None = None) -> Self:
        """`option` spells how the user names an encoding, as in `--set encoding=`, if there is a way."""
        require_encoding(encoding)
        raw = path.read_bytes()
        advice = "Save it as UTF-8" + (f", or name its encoding, as in {option}cp1250." if option else ".")
        name = codecs.lookup(_encoding_of(raw) if encoding == AUTO else encoding).name
        try:
            text = raw.decode(name).removeprefix("\ufeff")
        except UnicodeError as error:
            line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise InputError(f"{path}, line {line}: this is not {name} text. {advice}") from None
        if encoding == AUTO and not name.startswith("utf") and (first := re.search(r"[^\0-\x7f]", text)):
            sample = text[max(first.start() - 15, 0) : first.start() + 30]
            log.warning("%s is read as %s, which gives %r. Wrong? %s", path, name, sample, advice)
        return cls(path, text.encode(), name)

    def matches(self, pattern: str) -> bool:
        """By RE2, which takes linear time."""
        return pc.match_substring_regex(pa.scalar(self.utf8, pa.large_binary()), pattern).as_py()

    def open(self, newline: str | None = None) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self.utf8), "utf-8", newline=newline)


def require_encoding(name: str) -> None:
    try:
        if name != AUTO:
            "a".encode(name)
    except LookupError, ValueError:
        raise InputError(f"There is no encoding {name!r}. Usual ones are utf-8, utf-16 and cp1252.") from None


def _encoding_of(raw: bytes) -> str:
    """A byte-order mark decides, and then valid UTF-8. Only for other files does it ask chardet."""
    from bs4 import UnicodeDammit

    return UnicodeDammit(raw, user_encodings=["utf-8"]).original_encoding or "utf-8"
