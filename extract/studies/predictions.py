"""SyntaxGym's prediction formulas, parsed into plain lists that the analysis evaluates. Nothing is executed."""

import ast
import re
from dataclasses import dataclass
from math import isfinite
from typing import Any

from logitbook.extract.data.table import Row

_LONGEST_FORMULA = 2000
_REGION = re.compile(r"\(\s*([0-9]+|\*)\s*;\s*%([^%]+)%\s*\)")
_AS_PYTHON = str.maketrans({"[": "(", "]": ")", "&": " and ", "|": " and ", "=": "==", "\n": " "})
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Lt: "<", ast.Gt: ">", ast.Eq: "="}


@dataclass(frozen=True)
class Prediction:
    tree: list[Any]  # [operator, operand, ...]; a leaf is a number or ["region", number, condition]
    regions: list[tuple[str, str]]


def parse_prediction(formula: str, row: Row) -> Prediction:
    regions: list[tuple[str, str]] = []
    # In SyntaxGym & and | bind alike, from the left. So Python is given one of them, and these tell which it was.
    connectives = iter(re.findall("[&|]", _REGION.sub("", formula[:_LONGEST_FORMULA])))

    def name_region(match: re.Match[str]) -> str:
        regions.append((match[1], match[2]))
        return f" r{len(regions) - 1} "

    def truth(node: ast.expr) -> list[Any]:
        match node:
            case ast.BoolOp(_, [first, *others]):
                tree, last = truth(first), None
                for other in others:
                    connective = next(connectives)
                    tree, last = [*(tree if connective == last else [connective, tree]), truth(other)], connective
                return tree
            case ast.Compare(left, [op], [right]):
                return [_OPERATORS[type(op)], number(left), number(right)]
        raise SyntaxError

    def number(node: ast.expr) -> Any:
        match node:
            case ast.BinOp(left, op, right):
                return [_OPERATORS[type(op)], number(left), number(right)]
            case ast.UnaryOp(ast.USub(), operand):
                return ["-", 0, number(operand)]
            case ast.Constant(int() | float() as value) if isfinite(value):
                return value
            case ast.Name(name):
                return ["region", *regions[int(name[1:])]]
        raise SyntaxError

    try:
        if len(formula) > _LONGEST_FORMULA or not re.fullmatch(r"[0-9\s.+\-<>=&|()\[\]]*", _REGION.sub("", formula)):
            raise SyntaxError
        source = _REGION.sub(name_region, formula).translate(_AS_PYTHON).strip()
        return Prediction(truth(ast.parse(source, mode="eval").body), regions)
    except SyntaxError, KeyError, OverflowError, RecursionError, MemoryError:
        raise row.error(
            f"cannot read the prediction {formula[:200]!r}. It should look like (3;%good%) < (3;%bad%)."
        ) from None
