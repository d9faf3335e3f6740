"""From a model's name to a folder of its files."""

import re
from pathlib import Path
from typing import Any

from logitbook.extract.models.suggestions import suggestion
from logitbook.store.errors import InputError, LogitbookError, first_line

SAFE_WEIGHTS = ["model.safetensors", "model-*.safetensors", "model.safetensors-*", "adapter_model.safetensors"]
PICKLED_WEIGHTS = ["pytorch_model.bin", "pytorch_model-*.bin", "adapter_model.bin"]
CONFIGURATIONS = ["config.json", "adapter_config.json"]
DESCRIPTIONS = [
    *CONFIGURATIONS,
    *("*.index.json", "tokenizer*", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.*", "merges.txt", "*.model", "*.spm", "chat_template.*", "generation_config.json"),
]


def split_revision(name: str) -> tuple[str, str | None]:
    if Path(name).expanduser().exists() or "@" not in name:
        return name, None
    repository, _, revision = name.rpartition("@")
    return repository, revision


def expand_revisions(name: str) -> list[str]:
    """`ID@step1,step2` names two models."""
    repository, revisions = split_revision(name)
    return [name] if revisions is None else [f"{repository}@{revision}" for revision in revisions.split(",")]


def training_step(name: str) -> int | None:
    """The number in a revision or folder such as step1000 or checkpoint-500."""
    match = re.search(r"(?:step|checkpoint)[-_]?([0-9]{1,15})(k?)(?![0-9a-z])", Path(name).name.rpartition("@")[2])
    return int(match[1]) * (1000 if match[2] else 1) if match else None


def cap_timeout() -> None:
    """HF_HUB_ETAG_TIMEOUT may be huge, to mean for ever. The hub's HTTP library overflows past 24 days."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 24 * 3600)


def locate(name: str, patterns: list[str]) -> Path:
    """A local folder as it is, or the hub's snapshot with the files that match."""
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder
    repository, revision = split_revision(name)
    if folder.exists() or not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", repository):
        raise InputError(f"The model {name!r} is neither a folder nor a hub id.{suggestion(repository)}")

    class OnlyIfSlow(tqdm):  # No bar for files that are already in the cache.
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"delay": 1})

    cap_timeout()
    try:
        return Path(
            snapshot_download(
                repository, revision=revision, allow_patterns=patterns, ignore_patterns="*/*", tqdm_class=OnlyIfSlow
            )
        )
    except errors.GatedRepoError:
        raise InputError(f"{repository} is gated. Accept its terms on the hub, then run `hf auth login`.") from None
    except errors.RevisionNotFoundError:
        raise InputError(f"{repository} has no revision {revision!r} on the hub.") from None
    except errors.RepositoryNotFoundError, errors.HFValidationError:
        advice = suggestion(repository) or " If it is private, run `hf auth login`."
        raise InputError(f"There is no folder or hub model {name!r}.{advice}") from None
    except Exception as error:  # The hub's client lets its HTTP library's errors through, and they vary by release.
        cause = first_line(error)
        if isinstance(error, errors.LocalEntryNotFoundError):
            reason = first_line(error.__cause__ or cause)
            cause = f"It is not in the cache, and the hub cannot be reached: {reason}"
        raise LogitbookError(
            f"{name!r} is no folder, and the hub did not deliver it.{suggestion(repository)} {cause}"
        ) from None


def matching(folder: Path, patterns: list[str]) -> list[Path]:
    return sorted({file for pattern in patterns for file in folder.glob(pattern) if file.is_file()})
