"""A context, template or factor is never left out of the prompts in silence."""

import pytest
from helpers import SMOL_CHAT, tiny, tokenizer

import logitbook

QUESTION = {"question": "Who swam?", "choices": ["Otters", "Owls"], "answer": "Otters"}
PROSE = "Two otters swam by."


@pytest.mark.parametrize(
    ("study", "name", "row"),
    [
        ("score", "prefix", {"continuation": " They"}),
        ("score", "prompt", {"text": " They"}),
        ("surprisal", "prefix", {"continuation": "They"}),
        ("surprisal", "prefix", {"word": "They"}),
        ("minimal-pairs", "prompt", {"good": "They do.", "bad": "They does."}),
        ("multiple-choice", "passage", QUESTION),
        ("prompting", "context", {"good_sentence": "They do.", "bad_sentence": "They does."}),
        ("prompting", "prompt", {"good": "do", "bad": "does"}),
        ("prompting", "prefix", {"good_sentence": "They do.", "bad_sentence": "They does."}),
        ("minimal-pairs", "preamble", {"good_continuation": "do", "bad_continuation": "does"}),
        ("multiple-choice", "premise", QUESTION),
        ("multiple-choice", "prompt", QUESTION),
    ],
)
def test_a_column_that_may_be_the_context_is_asked_about(study, name, row, model):
    rows = [row | {name: PROSE}]
    with pytest.raises(logitbook.InputError, match=f"should the model read '{name}' first"):
        logitbook.extract(study, rows, model=model)
    for context, is_read in {name: True, "": False}.items():
        scores = logitbook.extract(study, rows, model=model, context=context, name=f"read-{is_read}")
        assert scores["context"].str.contains(PROSE, literal=True).any() == is_read


@pytest.mark.parametrize("study", ["minimal-pairs", "prompting"])
def test_two_columns_of_context_are_asked_about(study, model):
    rows = [{"prefix": "Both of them", "context": PROSE, "good": "do", "bad": "does"}]
    with pytest.raises(logitbook.InputError, match=r"--set context='\{context} \{prefix}'"):
        logitbook.extract(study, rows, model=model)
    assert logitbook.extract(study, rows, model=model, context="{context} {prefix}")["context"][0] == (
        f"{PROSE} Both of them"
    )


@pytest.mark.parametrize("name", ["context", "article"])
def test_a_passage_that_no_template_inserts_is_asked_about(name, model):
    rows, bare = [QUESTION | {name: PROSE}], {"bare": "Q: {question}"}
    with pytest.raises(logitbook.InputError, match=f"put {{{name}}} into the templates"):
        logitbook.extract("multiple-choice", rows, model=model, templates=bare)
    left_out = logitbook.extract("multiple-choice", rows, model=model, templates=bare, context="{template}", pmi=False)
    assert set(left_out["context"]) == {"Q: Who swam?"}
    in_one = logitbook.extract("multiple-choice", rows, model=model, templates=bare | {"read": f"{{{name}}}"}, name="b")
    assert PROSE in in_one["context"]


@pytest.mark.parametrize("study", ["minimal-pairs", "prompting", "score", "surprisal"])
@pytest.mark.parametrize(
    ("start", "good", "bad"), [("Both otters", " swim.", " swims."), ("我喜欢", "一位明星", "一首明星")]
)
def test_a_context_that_the_texts_repeat_is_asked_about(study, start, good, bad, model):
    rows = [{"context": start, "text": start + good, "good": start + good, "bad": start + bad}]
    with pytest.raises(logitbook.InputError, match="read twice"):
        logitbook.extract(study, rows, model=model)
    scores = logitbook.extract(study, rows, model=model, context="")
    assert scores.select("context", "continuation").row(0) == ("", start + good)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"factors": {"tone": ["Please.", "Now!"]}}, "No text uses the factor 'tone'"),
        ({"templates": {"a": "Be brief.", "b": "Go on."}}, "Put {prompt} into them"),
    ],
)
def test_generation_leaves_out_neither_a_factor_nor_the_rows(settings, complaint, model):
    with pytest.raises(logitbook.InputError, match=complaint):
        logitbook.generate([{"prompt": "Who swam?"}], model, **settings)


def test_a_column_that_a_users_own_prompt_or_system_message_shows_is_not_asked_about(model):
    rows = [{"passage": PROSE, "text": PROSE, "good": "They do.", "bad": "They does."}]
    own = {"prompts": {"3a": {"Mine": "{passage} Fine? {s}"}}, "experiments": "3a", "methods": "Mine"}
    assert logitbook.extract("prompting", rows, model=model, **own)["context"][-1] == f"{PROSE} Fine? They does."
    chat = logitbook.Model(tiny(), tokenizer(SMOL_CHAT))
    outputs = logitbook.generate(rows, chat, system="Read: {text}", templates={"a": "Go on."}, max_new_tokens=1)
    assert PROSE in outputs["messages"].item()


@pytest.mark.parametrize("row", [{"prompt": "A"}, {"prefix": "Two otters"}, {"prompt": "Say so", "context": "Look: "}])
def test_labels_and_parts_of_the_text_are_not_asked_about(row, model):
    assert logitbook.score([row | {"text": PROSE}], model)["continuation"].to_list() == [PROSE]


@pytest.mark.parametrize(
    ("study", "settings", "complaint"),
    [
        (
            "multiple-choice",
            {"context": "context", "templates": {"a": "Q: {question}", "b": "{question}"}},
            "templates",
        ),
        ("multiple-choice", {"factors": {"tone": ["Please.", "Now!"]}}, "the factor 'tone'"),
        ("prompting", {"factors": {"tone": {"kind": "Please.", "curt": "Now!"}}}, "the factor 'tone'"),
    ],
)
def test_levels_that_reach_no_text_are_refused(study, settings, complaint, model):
    rows = [QUESTION | {"context": PROSE, "good": "do", "bad": "does"}]
    with pytest.raises(logitbook.InputError, match=f"No text uses .?{complaint}"):
        logitbook.extract(study, rows, model=model, **settings)
