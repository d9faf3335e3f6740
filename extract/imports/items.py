"""Models' scores are paired by id, so an id has to mean one question for all of them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from logitbook.extract.imports.scores import Score
from logitbook.extract.recorder import Place
from logitbook.store.errors import InputError


def require_same_items(by_model: Mapping[str, Sequence[Score]], place: Place) -> None:
    """Each model may have its own wording. But a prompt under another id shows that the questions were shuffled."""
    ids: dict[tuple[str, str], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for model, dataset, item, prompt in _stored(place):
        if model not in by_model:
            ids[dataset, prompt][model].add(item)
    asked = {(model, dataset, item) for (dataset, _), own in ids.items() for model in own for item in own[model]}
    for model, scores in by_model.items():
        for score in scores:
            for other, theirs in ids[score.dataset, score.prompt].items() if score.prompt else ():
                if other != model and score.item not in theirs and (other, score.dataset, score.item) in asked:
                    raise InputError(
                        f"{score.where}: {other} has this prompt as item {min(theirs)}, and another as {score.item}. "
                        "To pair them by their prompts, import both with --set id=prompt."
                    )
            ids[score.dataset, score.prompt][model].add(score.item)
            asked.add((model, score.dataset, score.item))


def _stored(place: Place) -> Iterator[tuple[str, str, str, str]]:
    if place.store.path.exists():
        query = "SELECT DISTINCT model, factors['dataset'], item, prompt FROM measures WHERE run = ?"
        with place.store.read(copy_if_busy=True, views=["measures"]) as connection:
            yield from connection.execute(query, [place.name]).fetchall()
