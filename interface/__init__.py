"""Run a language model once, keep every token's logits in DuckDB, and ask the rest in SQL."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from logitbook.analysing import analyze, compare, regress, variance
    from logitbook.extract.models.model import Model
    from logitbook.keeping import export, merge, remove
    from logitbook.listing import studies
    from logitbook.querying import sql, status
    from logitbook.reporting import figures, report
    from logitbook.running import answer, demo, generate, import_, score, train
    from logitbook.store import InputError, LogitbookError

__all__ = [
    "InputError",
    "LogitbookError",
    "Model",
    "analyze",
    "answer",
    "compare",
    "demo",
    "export",
    "extract",
    "figures",
    "generate",
    "import_",
    "merge",
    "regress",
    "remove",
    "report",
    "score",
    "sql",
    "status",
    "studies",
    "train",
    "variance",
]

# Each is imported at its first use, so that a command pays only for the libraries that it needs.
_MODULES = {
    "analysing": ["analyze", "compare", "regress", "variance"],
    "extract.models.model": ["Model"],
    "keeping": ["export", "merge", "remove"],
    "listing": ["studies"],
    "querying": ["sql", "status"],
    "reporting": ["figures", "report"],
    "running": ["answer", "demo", "generate", "import_", "score", "train"],
    "store": ["InputError", "LogitbookError"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"logitbook.{module}"), name)
    raise AttributeError(f"module 'logitbook' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


class _VerbAndPackage(ModuleType):
    """`logitbook.extract` names both the verb and the package that does its work."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return import_module("logitbook.running").extract(*args, **kwargs)


extract: Any = import_module("logitbook.extract")
extract.__class__ = _VerbAndPackage
