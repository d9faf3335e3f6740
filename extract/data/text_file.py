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
from charset_normalizer import from_bytes

from logitbook.store.errors import InputError

log = logging.getLogger(__name__)

AUTO = "auto"
_WESTERN = "cp1252"
_LATIN = (_WESTERN, "cp1250", "cp1254")
_CANDIDATES = [
    *("utf_16", "utf_32", "utf_16_le", "utf_16_be"),
    *(*_LATIN, "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "gbk", "cp949", "cp950"),
]
_GARBLED = 0.2  # the library's usual bound on a reading's `chaos`
_AS_GOOD = 0.01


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
        advice = "Save it as UTF-8" + (f", or name its encoding, as in {option}{{}}." if option else ".")
        chosen = encoding
        if encoding == AUTO:  # Text in UTF-16 may be valid UTF-8, but it starts with a zero byte.
            chosen = "utf-8" if b"\0" not in raw[:4] and _is_utf8(raw) else _detected(raw, path, advice)
        name = codecs.lookup(chosen).name
        try:
            utf8 = raw if name == "utf-8" and _is_utf8(raw) else raw.decode(name).encode()
        except UnicodeError as error:
            line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise InputError(f"{path}, line {line}: this is not {name} text. {advice.format(_WESTERN)}") from None
        if encoding == AUTO and not name.startswith("utf") and (first := re.search(rb"[\x80-\xff]", utf8)):
            sample = utf8[max(first.start() - 15, 0) : first.start() + 30].decode(errors="ignore")
            log.warning("%s is read as %s, which gives %r. Wrong? %s", path, name, sample, advice.format("cp1250"))
        return cls(path, utf8.removeprefix(codecs.BOM_UTF8), name)

    def matches(self, pattern: str) -> bool:
        """By RE2, which takes linear time and no memory."""
        return pc.match_substring_regex(_as_one_value(self.utf8, pa.large_binary()), pattern)[0].as_py()

    def open(self, newline: str | None = None) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self.utf8), "utf-8", newline=newline)


def require_encoding(name: str) -> None:
    try:
        if name != AUTO:
            "a".encode(name)
    except LookupError, ValueError:
        raise InputError(f"There is no encoding {name!r}. Usual ones are utf-8, utf-16 and cp1252.") from None


def _as_one_value(raw: bytes, kind: pa.DataType) -> pa.Array:
    """With no copy: as a Python string, a file with one emoji would take four times its size."""
    return pa.Array.from_buffers(kind, 1, [None, pa.array([0, len(raw)]).buffers()[1], pa.py_buffer(raw)])


def _is_utf8(raw: bytes) -> bool:
    try:
        _as_one_value(raw, pa.large_string()).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _detected(raw: bytes, path: Path, advice: str) -> str:
    """For what is not UTF-8. The library's favourite is often wrong, so a code page counts only if it has no rival."""
    if b"\0" not in raw[:4] and _is_damaged_utf8(raw):
        return "utf-8"
    readings = from_bytes(raw, steps=32, threshold=1e9, cp_isolation=_CANDIDATES, preemptive_behaviour=False)
    chaos = {name: reading.chaos for reading in readings for name in reading.could_be_from_charset}
    if marked := [reading.encoding for reading in readings if reading.byte_order_mark]:
        return marked[0]
    least = min(chaos.values(), default=0)
    best = [name for name in _CANDIDATES if chaos.get(name, 1e9) <= least + _AS_GOOD]
    if _WESTERN in best and b"\0" not in raw:
        return _WESTERN
    # A few accents fit many code pages. Another script fills whole words.
    if len(best) == 1 and best[0] not in _LATIN and re.search(rb"[\x80-\xff]{4}|\0", raw) and least < _GARBLED:
        return best[0]
    likely = sorted((name for name in chaos if chaos[name] < least + _GARBLED), key=chaos.__getitem__)[:6]
    raise InputError(
        f"{path} is not UTF-8, and its encoding is unclear. {advice.format(' or '.join(likely) or 'NAME')}"
    )


def _is_damaged_utf8(raw: bytes) -> bool:
    """A code page would take such a file, and garble each of its sound characters."""
    text = raw.decode(errors="replace")
    return len(text) - len(text.encode("ascii", "ignore")) >= 2 * text.count("\ufffd")
