"""The model that a mistyped name may mean, among those on this machine."""

from difflib import get_close_matches
from pathlib import Path


def suggestion(name: str) -> str:
    """A sentence to add to a message, or nothing."""
    from huggingface_hub import constants

    cached = [folder.name.removeprefix("models--") for folder in Path(constants.HF_HUB_CACHE).glob("models--*")]
    known = {spelling.lower(): one.replace("--", "/") for one in cached for spelling in _spellings(one)}
    for configuration in Path(name).expanduser().parent.glob("*/*config.json"):
        known[str(configuration.parent).lower()] = str(configuration.parent)
    close = get_close_matches(str(Path(name).expanduser()).lower(), known, n=1, cutoff=0.8)
    return f" Did you mean {known[close[0]]!r}?" if close and known[close[0]] != name else ""


def _spellings(cached: str) -> tuple[str, str]:
    """With and without the owner, whom people leave out."""
    return cached.replace("--", "/"), cached.rpartition("--")[2]
