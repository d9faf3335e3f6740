"""Training on prompts and their answers, worded as the study words them for this model."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from logitbook.extract.conversion import converted
from logitbook.extract.engine.encoding import Encoder, Text
from logitbook.extract.models.kinds import Kind, Style
from logitbook.extract.models.snapshot import Snapshot
from logitbook.extract.sampling import lowest_hashes
from logitbook.extract.training.examples import encode_examples
from logitbook.extract.training.recipe import RECIPE_SETTINGS, Recipe, trained_on
from logitbook.extract.training.trainer import Training
from logitbook.extract.writing.settings import WritingSettings
from logitbook.extract.writing.tasks import Lesson, WritingStudy
from logitbook.extract.writing.wording import word
from logitbook.store.errors import InputError, require_known
from logitbook.store.keys import digest

if TYPE_CHECKING:
    from logitbook.extract.training.objectives import Imitation

_HELD_OUT, _MOST_HELD_OUT = 0.05, 500  # items


def baseline(study: WritingStudy, data: Any, asked: Mapping[str, Any], base: Snapshot, limit: int | None) -> Training:
    """`asked` has the study's settings and the recipe's."""
    known = [*RECIPE_SETTINGS, *(one.name for one in fields(study.settings))]
    require_known("setting", asked, known)
    recipe = Recipe(
        **converted({name: asked[name] for name in asked.keys() & RECIPE_SETTINGS}, Recipe, RECIPE_SETTINGS)
    )
    settings = study.settings.parse({name: asked[name] for name in asked.keys() - (set(RECIPE_SETTINGS) - {"seed"})})
    tables = [one.train or one.table for one in study.sources(data, settings) if one.train or not one.is_held_out]
    tables = list({table.content: table for table in reversed(tables)}.values())[::-1]  # One file may serve several.
    lessons = []
    for table in tables:
        found = list(study.lessons(table, settings)) if study.lessons else []
        kept = lowest_hashes([lesson.item for lesson in found], limit, recipe.seed)
        lessons += [lesson._replace(item=f"{table.name}/{lesson.item}") for lesson in found if lesson.item in kept]
    if not lessons:
        raise InputError(f"This data has no examples to train on. Give a training file for {study.name} with --data.")
    return imitation(study.name, lessons, base, settings, recipe, trained_on(tables))


def imitation(
    study: str,
    lessons: Sequence[Lesson],
    base: Snapshot,
    settings: WritingSettings,
    recipe: Recipe,
    data: list[dict[str, str | None]],
) -> Training:
    style, texts = base.source.style(), []
    for lesson in lessons:
        context, messages, *_ = word(lesson.ask, style, settings)
        is_joined = style is Style.SEQ2SEQ or messages or context[-1:].isspace() or lesson.answer[:1].isspace()
        texts.append(
            Text(b"", lesson.item, "An example to train on", context, " " * (not is_joined) + lesson.answer, messages)
        )

    def objective() -> Imitation:
        from logitbook.extract.training.objectives import Imitation

        if base.vocabulary.kind is Kind.MASKED:
            raise InputError(f"{base.name} is a masked model, which cannot be trained to write.")
        encoder, items = Encoder(base.vocabulary, replace(settings, score_eos=True)), [text.item for text in texts]
        examples = encode_examples(encoder, texts)
        held_out = lowest_hashes(items, min(int(_HELD_OUT * len(set(items))), _MOST_HELD_OUT), recipe.seed + 1)
        sides = ([one for one in examples if (one.text.item in held_out) == side] for side in (False, True))
        return Imitation(encoder, *sides)

    # Such an end would merge with the answer. The rule enters only these keys, so other trainings stay current.
    rules = ["prompts tokenised alone"] * any(text.context[-1:].isspace() for text in texts)
    content = digest([text[1:] for text in texts], settings.changed_rules(), *rules)
    return Training(study, base, recipe, content, objective, data)
