"""Published data, fetched once from its origin. A URL should name a fixed revision."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from logitbook.extract.models.hub import cap_timeout
from logitbook.store.cache import cache_folder
from logitbook.store.errors import LogitbookError


def download_archive(url: str, name: str) -> Path:
    """Unpack a zip archive into the cache."""
    import pooch

    folder = cache_folder() / "data" / name
    _retrieve(url, known_hash=None, path=folder, processor=pooch.Unzip(extract_dir="files"))
    return folder / "files"


def download_file(url: str, name: str, sha256: str | None) -> Path:
    path = cache_folder() / "data" / name
    _retrieve(url, known_hash=sha256, path=path.parent, fname=path.name)
    return path


def download_hub_split(repository: str, configuration: str, split: str) -> Path:
    """From the hub's own Parquet copy, which needs none of a data set's code. The run records the file's hash."""
    from huggingface_hub import hf_hub_download

    cap_timeout()
    try:
        name = f"{configuration}/{split}/0000.parquet"
        return Path(hf_hub_download(repository, name, repo_type="dataset", revision="refs/convert/parquet"))
    except OSError as error:
        raise LogitbookError(
            f"Cannot download {repository} ({type(error).__name__}). Give a copy with --data."
        ) from None


def _retrieve(url: str, **options: Any) -> None:
    import pooch

    try:
        pooch.retrieve(url, **options)
    except (OSError, BadZipFile, ValueError) as error:
        cause = "its content has changed" if type(error) is ValueError else type(error).__name__
        raise LogitbookError(f"Cannot download {url} ({cause}). Give a copy with --data.") from None
