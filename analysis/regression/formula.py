"""Formulas in R's notation. Formulaic evaluates terms as Python, so each is first checked to be plain arithmetic."""

import ast
import keyword
import re
import unicodedata
import warnings
from dataclasses import dataclass

from logitbook.store.errors import InputError, require_known
from logitbook.store.text.units import one_line

FUNCTIONS = ("C", "I", "abs", "bs", "center", "exp", "log", "log10", "log2", "poly", "scale", "sqrt")
_LONGEST = 2000
_LARGEST_ORDER = 20  # of a power, a polynomial or a spline
MOST_TERMS = 2000
_RANDOM = re.compile(r"\+\s*\(((?:[^()|]|\([^()|]*\))+)\|([^()|]+)\)")
_QUOTED = re.compile(r"`([^`]+)`")
_ALIAS = re.compile(r"\b_quoted_((?:[0-9a-f]{2})+)_\b")
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.MatMult, ast.Div, ast.USub, ast.UAdd)


def alias(name: str) -> str:
    """A plain identifier that stands for a backticked name, so that no parser ever reads the name itself."""
    return f"_quoted_{name.encode(errors='replace').hex()}_"


def with_aliases(formula: str) -> str:
    def replaced(match: re.Match[str]) -> str:
        name = match[1]
        is_word = name.isidentifier() and re.fullmatch(r"\w+", name) and unicodedata.is_normalized("NFKC", name)
        is_taken = keyword.iskeyword(name) or name in FUNCTIONS or _ALIAS.fullmatch(name)
        return f" {name if is_word and not is_taken else alias(name)} "  # `x` and x are one variable.

    return _QUOTED.sub(replaced, formula)


def spelled(terms: str) -> str:
    """With names for the aliases, for people to read. A name that is a whole factor needs no backticks."""

    def name(match: re.Match[str]) -> str:
        is_whole = terms[: match.start()][-1:] in ("", ":") and terms[match.end() :][:1] in ("", ":", "[")
        own = bytes.fromhex(match[1]).decode(errors="replace")
        return own if is_whole else f"`{own}`"

    return _ALIAS.sub(name, terms)


def shown(terms: str) -> str:
    return spelled(one_line(terms))


@dataclass(frozen=True)
class Random:
    """(terms | group), where a group a:b has a level for each pair."""

    terms: str
    group: tuple[str, ...]


@dataclass(frozen=True)
class Formula:
    fixed: str  # with the response, and with aliases, as the random terms are
    random: list[Random]
    variables: list[str]  # of the response and the fixed and random terms
    response: list[str]
    categories: set[str]  # the variables inside C()
    operands: set[str]  # the variables of arithmetic inside a function

    @property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(name for effect in self.random for name in effect.group))


def parse_formula(text: str) -> Formula:
    response, tilde, terms = one_line(with_aliases(text).replace("^", "**")).partition("~")
    if not tilde or not response.strip() or len(text) > _LONGEST:
        raise InputError(f"A formula should look like rt ~ surprisal_bits + length, not {text[:200]!r}.")
    terms = "1 + " + terms
    random = [effect for inner, group in _RANDOM.findall(terms) for effect in _random_effects(inner, group)]
    fixed = _RANDOM.sub("", terms)

    checker = _Checker(text)
    if not isinstance(checker.check(response), ast.Name | ast.Call):
        response = f"I({response})"  # On this side, a - b is arithmetic. Formulaic would read it as terms.
        checker.check(response)
    if ":" in response or not checker.variables:
        raise InputError(f"In {text!r}, the left of ~ should be arithmetic on columns. For a product, write a * b.")
    outcomes = list(checker.variables)
    for part in (fixed, *(effect.terms for effect in random)):
        checker.check(part)
    return Formula(
        f"{response} ~ {fixed}", random, list(checker.variables), outcomes, checker.categories, checker.operands
    )


def _random_effects(terms: str, group: str) -> list[Random]:
    """a/b stands for a, and b within a."""
    nested = [[spelled(name.strip()) for name in level.split(":")] for level in group.split("/")]
    return [
        Random(terms.strip(), tuple(name for level in nested[:depth] for name in level))
        for depth in range(1, len(nested) + 1)
    ]


class _Checker:
    def __init__(self, formula: str) -> None:
        self.variables: dict[str, None] = {}
        self.categories: set[str] = set()
        self.operands: set[str] = set()
        self._formula = formula

    def check(self, terms: str) -> ast.expr:
        try:
            # Quotes, brackets and comments could hide code from this reading that Formulaic would find.
            if re.search(r"[^\w\s+\-*/:^().,=<>!]", terms):
                raise SyntaxError
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(terms.replace(":", "@").strip(), mode="eval").body
            self._visit(tree)
            if _count_terms(tree) > MOST_TERMS:
                raise InputError(f"The formula {self._formula!r} multiplies out to more than {MOST_TERMS:,} terms.")
        except SyntaxError, RecursionError, MemoryError, OverflowError:
            raise InputError(
                f"Cannot read the formula {self._formula!r}. It may hold columns, numbers, + - * / : ^, (1 | group) "
                f"and {', '.join(FUNCTIONS)}. Put `backticks` around a name with other signs or spaces."
            ) from None
        return tree

    def _visit(self, node: ast.expr) -> None:
        match node:
            case ast.Name(name):
                self.variables[spelled(name)] = None
            case ast.Constant(int() | float()):
                pass
            case ast.BinOp(left, ast.Pow(), ast.Constant(int() | float() as power)) if power <= _LARGEST_ORDER:
                if not any(isinstance(inner, ast.Name) for inner in ast.walk(left)):
                    raise SyntaxError  # Powers of powers of a number never end.
                self._visit(left)
            case ast.BinOp(left, operator, right) if isinstance(operator, _ARITHMETIC):
                self._visit(left)
                self._visit(right)
            case ast.UnaryOp(operator, operand) if isinstance(operator, _ARITHMETIC):
                self._visit(operand)
            case ast.Compare(left, [_], [right]):
                self._visit(left)
                self._visit(right)
            case ast.Call(ast.Name(function), [first, *orders], keywords):
                require_known("function for formulas called", [function], FUNCTIONS)
                for order in [*orders, *(named.value for named in keywords)]:
                    if not (isinstance(order, ast.Constant) and order.value in range(_LARGEST_ORDER + 1)):
                        raise SyntaxError
                self._visit(first)
                self._note_operands(first, function not in ("C", "I"))
                if function == "C" and not isinstance(first, ast.Name | ast.Compare):
                    raise InputError(f"In {self._formula!r}, C() should hold a column or a comparison.")
                if function == "C" and isinstance(first, ast.Name):
                    self.categories.add(spelled(first.id))
            case _:
                raise SyntaxError

    def _note_operands(self, node: ast.AST, is_operand: bool) -> None:
        """Python would also multiply a text, to any length."""
        if isinstance(node, ast.Name) and is_operand:
            self.operands.add(spelled(node.id))
        is_operand = isinstance(node, ast.BinOp) or (is_operand and not isinstance(node, ast.Compare))
        for child in node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node):
            self._note_operands(child, is_operand)


def _count_terms(node: ast.expr) -> float:
    """As many as Formulaic spells out before it merges those that are the same."""
    match node:
        case ast.BinOp(left, ast.Pow(), ast.Constant(int() | float() as power)):
            return _count_terms(left) ** power
        case ast.BinOp(left, operator, right):
            a, b = _count_terms(left), _count_terms(right)
            return a * b if isinstance(operator, ast.MatMult) else a + b + a * b * isinstance(operator, ast.Mult)
        case ast.UnaryOp(_, operand):
            return _count_terms(operand)
    return 1.0
