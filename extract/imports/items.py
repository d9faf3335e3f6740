"""Models' scores are paired by id, so an id has to mean one question for all of them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from logitbook.extract.imports.scores import Score
from logitbook.extract.recorder import Place
from logitbook.store.errors import InputError


class Asked(NamedTuple):
    dataset: str
    item: str
    prompt: str


def require_same_items(by_model: Mapping[str, Sequence[Score]], place: Place) -> None:
    """Each model may have its own wording. But a prompt under another id shows that the ids do not match."""
    known: dict[str, list[Asked]] = defaultdict(list)
    for model, *asked in _stored(place):
        known[model].append(Asked(*asked))
    known |= {model: [Asked(s.dataset, s.item, s.prompt) for s in scores] for model, scores in by_model.items()}
    ids = {model: _ids_by_prompt(own) for model, own in known.items()}
    items = {model: {(one.dataset, one.item) for one in own} for model, own in known.items()}
    for model, scores in by_model.items():
        for score, other in product(scores, known):
            question = score.dataset, score.prompt
            if question not in ids[model] or (theirs := ids[other].get(question, score.item)) == score.item:
                continue
            is_prefixed = theirs.endswith(f"/{score.item}") or score.item.endswith(f"/{theirs}")
            if is_prefixed or (score.dataset, score.item) in items[other]:
                raise InputError(
                    f"{score.where}: {other} has this prompt as item {theirs}, and not as {score.item}. Import both "
                    + ("in one command." if is_prefixed else "with --set id=prompt, to pair them by their prompts.")
                )


def _ids_by_prompt(asked: Sequence[Asked]) -> dict[tuple[str, str], str]:
    """A prompt that several items share names none of them."""
    ids = defaultdict(set)
    for dataset, item, prompt in asked:
        ids[dataset, prompt].add(item)
    return {question: own.pop() for question, own in ids.items() if len(own) == 1 and question[1]}


def _stored(place: Place) -> Iterator[tuple[str, str, str, str]]:
    if place.store.path.exists():
        query = "SELECT DISTINCT model, factors['dataset'], item, prompt FROM measures WHERE run = ?"
        with place.store.read(copy_if_busy=True, views=["measures"]) as connection:
            yield from connection.execute(query, [place.name]).fetchall()
