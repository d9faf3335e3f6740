"""A context, template or factor is never left out of the prompts in silence."""

import pytest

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
    ],
)
def test_a_column_that_may_be_the_context_is_asked_about(study, name, row, model):
    rows = [row | {name: PROSE}]
    with pytest.raises(logitbook.InputError, match=f"should the model read '{name}' first"):
        logitbook.extract(study, rows, model=model)
    for context, is_read in {name: True, "": False}.items():
        scores = logitbook.extract(study, rows, model=model, context=context, name=f"read-{is_read}")
        assert scores["context"].str.contains(PROSE, literal=True).any() == is_read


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
