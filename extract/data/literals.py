"""Lists and objects inside a cell."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from logitbook.extract.data.values import as_text

# A string or an object's end, and any white space between it and the next one
_ENTRY = r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|\})(\s++(?=['"{]))?"""


def parse_literal(text: str) -> Any:
    """From JSON or from Python's spelling, which pandas saves. None if the text is neither."""
    for parse in (json.loads, _python_literal) if text.lstrip().startswith(("[", "{")) else ():
        with suppress(ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError):
            as_text(value := parse(text)).encode()  # An escape may spell half of a character.
            return value
    return None


def _python_literal(text: str) -> Any:
    """NumPy leaves out the commas, and Python would join such strings."""
    with_commas = re.sub(_ENTRY, lambda match: match[1] + ", " * bool(match[2]), text)
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(_ArraysAsLists().visit(ast.parse(with_commas.strip(), mode="eval")))


class _ArraysAsLists(ast.NodeTransformer):
    """Inside an object, NumPy writes array([...], dtype=...)."""

    def visit_Call(self, call: ast.Call) -> Any:
        is_array = isinstance(call.func, ast.Name) and call.func.id == "array" and len(call.args) == 1
        return self.visit(call.args[0]) if is_array else call
