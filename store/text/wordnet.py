"""METEOR's synonyms. The analysis uses them, but their absence has to show before anything is generated."""

import logging
from importlib.util import find_spec

log = logging.getLogger(__name__)


def has_wordnet() -> bool:
    if find_spec("nltk") is None:  # as on a GPU node
        return False
    import nltk

    for name in ("corpora/wordnet", "corpora/wordnet.zip"):
        try:
            return bool(nltk.data.find(name))
        except LookupError:
            continue
    return False


def check_wordnet() -> None:
    if not has_wordnet():
        log.warning(
            "Without WordNet, meteor_no_synonyms takes the place of meteor. "
            "To install it, before or after generating: python -m nltk.downloader wordnet"
        )
