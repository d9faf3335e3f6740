"""The one way in for data: a file, a folder, a frame or a list."""

import hashlib
import logging
import re
from collections import Counter
from dataclasses import replace
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from logitbook.extract.data.formats import BINARY_FORMATS, FORMATS, TEXT_FORMATS, arrow_records, python_records, rows_of
from logitbook.extract.data.grid import without_repeated_header
from logitbook.extract.data.limits import MOST_FILE_BYTES, require_within
from logitbook.extract.data.parts import joined, parts_of
from logitbook.extract.data.read_options import ReadOptions
from logitbook.extract.data.table import ROWS_A_BATCH, Table
from logitbook.extract.data.text_file import TextFile
from logitbook.store.errors import InputError, LogitbookError

log = logging.getLogger(__name__)

_WITH_HEADERS = (".csv", ".tsv", ".txt", ".xlsx")
_UNREAD_DATA = re.compile(r"\.(gz|bz2|xz|zst|zip|xls[bm]?|ods|tab|arrow|feather|pkl|rds|sav|dta)", re.IGNORECASE)
_NOT_DATA = re.compile(r"(readme|licen[cs]e)\.txt|\..*|~\$.*", re.IGNORECASE)  # The last are Excel's lock files.


def read_tables(data: Any, options: ReadOptions) -> list[Table]:
    """Each file is a data set."""
    if not (paths := paths_in(data)):
        return [_from_memory(data, options.keeps_empty)]
    files = list(dict.fromkeys(file for path in paths for file in _data_files(path)))
    return [_from_file(file, name, options) for file, name in zip(files, _distinct_names(files), strict=True)]


def paths_in(data: Any) -> list[Path]:
    """Empty for data in memory. In a list, strings are texts and only `Path` objects are files."""
    entries = [Path(data)] if isinstance(data, str | PathLike) else data
    if isinstance(entries, list | tuple) and all(isinstance(entry, PathLike) for entry in entries):
        return [Path(entry).expanduser() for entry in entries]
    return []


def the_folder(data: Any) -> Path | None:
    """If the data is one folder."""
    paths = paths_in(data)
    return paths[0] if len(paths) == 1 and paths[0].is_dir() else None


def _data_files(path: Path) -> list[Path]:
    if not path.exists():
        close = get_close_matches(path.name, [other.name for other in path.parent.glob("*")], n=1, cutoff=0.8)
        raise InputError(f"{path} does not exist." + "".join(f" Did you mean {path.parent / name}?" for name in close))
    if not path.is_dir():
        return [path]
    found = [file for file in sorted(path.iterdir()) if file.is_file() and not _NOT_DATA.fullmatch(file.name)]
    if unread := ", ".join(file.name for file in found if _UNREAD_DATA.fullmatch(file.suffix)):
        log.warning("%s: these are left out, until unpacked or saved as .csv or .xlsx: %s.", path, unread[:500])
    if not (files := [file for file in found if file.suffix.lower() in FORMATS]):
        raise InputError(f"{path} holds no data files ({', '.join(FORMATS)}).")
    return files


def dataset_name(file: Path) -> str:
    """A file's stem, or the name of the folder that a corpus.csv stands for."""
    return file.resolve().parent.name if file.name == "corpus.csv" else file.stem


def _distinct_names(files: list[Path]) -> list[str]:
    for names in (list(map(dataset_name, files)), [f"{file.resolve().parent.name}/{file.stem}" for file in files]):
        if max(Counter(names).values()) == 1:
            return names
    return [file.as_posix() for file in files]


def _from_file(path: Path, name: str, options: ReadOptions) -> Table:
    if (suffix := path.suffix.lower()) not in FORMATS:
        raise InputError(f"{path} is of no known kind. Its name should end in one of: {', '.join(FORMATS)}.")
    try:
        require_within(MOST_FILE_BYTES, path.stat().st_size, "bytes", path)
        if suffix in TEXT_FORMATS:
            reader, unit = TEXT_FORMATS[suffix]
            text = TextFile.read(path, options.encoding, options.spelled("encoding"))
            if options.keeps_empty:
                text = replace(text, utf8=text.utf8.rstrip(b"\r\n") + b"\n")
            parts, encoding = reader(text, options), text.encoding
        else:
            parts, unit, encoding = BINARY_FORMATS[suffix](path, options), "row", None
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        whole = joined(parts, str(path))
        if suffix in _WITH_HEADERS:
            whole = without_repeated_header(whole, path)
        return Table(name, str(path), unit, *whole, sha256, encoding)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
    except RecursionError:
        raise InputError(f"{path} nests its values too deeply.") from None
    except MemoryError:
        raise LogitbookError(f"There is not enough memory to read {path}.") from None


def as_arrow(frame: Any) -> pa.Table:
    """With a pandas frame's named index. Left to itself, Arrow drops one of evenly spaced numbers."""
    try:
        if hasattr(frame, "iloc") and frame.index.name not in (None, *frame.columns):
            return pa.Table.from_pandas(frame, preserve_index=True)
        return pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"The frame cannot be read: {error}") from None


def _from_memory(data: Any, keeps_empty: bool) -> Table:
    if getattr(data, "ndim", 0) == 1 and hasattr(data, "iloc") and any(data.index.names):
        # A pandas series of texts may have their ids in its index.
        data = data.to_frame("text") if all(isinstance(value, str) for value in data) else data
    if hasattr(data, "columns"):
        records = arrow_records(as_arrow(data).to_batches(ROWS_A_BATCH))
    elif isinstance(data, dict):
        records = python_records(rows_of(data))
    elif hasattr(data, "__iter__"):
        records = python_records(data)
    else:
        raise InputError(f"Data should be a path, a frame or a list, not {type(data).__name__}.")
    cells, places, odd = joined(parts_of(records, "the data", "row", keeps_empty), "the data")
    if n_empty := places[-1].as_py() - len(places):
        log.warning("The data's empty rows (%d) are left out, so the results do not line up with its rows.", n_empty)
    return Table("data", "the data", "row", cells, places, odd)
