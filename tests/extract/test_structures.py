"""Lists, objects and chats reach a model as what they mean, or not at all."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import logitbook
from logitbook import InputError
from logitbook.extract.design import make_design
from logitbook.extract.models.kinds import Style
from logitbook.extract.studies import STUDIES, generate
from logitbook.extract.writing.plan import Plan

QUESTION = {"question": "Who swam?", "choices": ["Otters", "Owls"], "answer": "Otters"}


def chat(*texts):
    return [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(texts)]


def scored(data, study="score", **settings):
    [requests] = make_design(STUDIES[study], data, STUDIES[study].settings.parse(settings), None).parts(None, 1)
    return requests.select(["context", "continuation", "messages"]).to_pylist()


def asked(data, name="generate", **chosen):
    """The turns that a chat model gets for each prompt."""
    study = STUDIES[name]
    settings = study.settings.parse(chosen)
    [source] = study.sources(data, settings)
    plan = Plan(study, settings, [source.table], study.tasks(source, settings, {}), {}, None)
    [requests] = plan.design(Style.CHAT, "", str, {}).parts(None, 1)
    return list(map(json.loads, requests.column("messages").to_pylist()))


def saved(document):
    Path("a.json").write_text(json.dumps(document))
    return "a.json"


@pytest.mark.parametrize(
    ("study", "document", "column"),
    [
        ("minimal-pairs", {"name": "first", "good": ["a", "b"], "bad": ["c", "d"]}, "good"),
        ("minimal-pairs", {"good": ["a", "b"], "bad": ["c"]}, "good"),
        ("minimal-pairs", {"good": {"x": "a"}, "bad": {"x": "c"}}, "good"),
        ("score", [["Otters", "swim", "."]], "text"),
        ("score", [{"context": chat("Hi"), "continuation": "Ho"}], "context"),
        ("score", [{"messages": chat("Hi"), "system": ["Be brief."], "text": "Ho"}], "system"),
        ("surprisal", [{"word": ["Otters", "swim"]}], "word"),
        ("multiple-choice", [QUESTION | {"question": {"stem": "Who swam?"}}], "question"),
    ],
)
def test_what_is_no_text_is_refused_as_one(study, document, column):
    with pytest.raises(InputError, match=f"a.json, record 1: .* in the column '{column}' is not a text"):
        scored(saved(document), study)


def test_the_first_cell_that_is_no_text_is_named():
    with pytest.raises(InputError, match=re.escape('row 5001: ["a"] in')):
        scored(["Otters"] * 5000 + [["a"]] + [["b"]] * 5000)


def test_json_is_scored_if_it_is_a_text_or_a_template_inserts_it():
    assert scored([{"text": '["a"]', "tags": ["b"]}]) == scored([{"text": ["a"]}], continuation="{text}")


def test_one_question_is_no_table_of_columns():
    assert scored(saved(QUESTION), "multiple-choice") == scored([QUESTION], "multiple-choice")


def test_pairs_in_a_file_are_read_as_in_python():
    assert scored(saved([["The soup was", " hot"]])) == scored([{"context": "The soup was", "continuation": " hot"}])


def test_bytes_are_text_if_they_are_utf8():
    pl.DataFrame({"text": ["Café".encode()], "image": [b"\xff"]}).write_parquet("a.parquet")
    assert scored("a.parquet") == scored(["Café"])
    with pytest.raises(InputError, match="'image' is not a text"):
        scored("a.parquet", continuation="image")


@pytest.mark.parametrize("turns", [chat("Hi"), chat("Hi", "Well,"), chat("Hi", "Ho", "So?")])
def test_a_prompt_may_be_a_chat(turns):
    assert asked([turns]) == asked([{"prompt": turns}]) == asked([{"talk": turns}], prompt="talk") == [turns]
    assert asked([json.dumps(turns)]) == [chat(json.dumps(turns))]


def test_one_chat_with_its_text_is_no_list_of_rows():
    row = {"messages": chat("Hi"), "text": "Ho"}
    assert scored(saved(row)) == scored([row])


@pytest.mark.parametrize("listed", [list, np.array])
def test_chats_come_back_from_a_file_that_pandas_wrote(listed):
    turns = chat("It's {a} {b}", 'Say "no"\n', "So?")
    pd.DataFrame({"messages": [listed(turns)]}).to_csv("a.csv", index=False)
    assert asked("a.csv") == [turns]


def test_each_of_several_references_is_a_lesson():
    settings = generate.GenerateSettings()
    [source] = generate.sources([{"prompt": "2 + 2?", "reference": ["4", "four"]}], settings)
    assert [lesson.answer for lesson in generate.lessons(source.table, settings)] == ["4", "four"]


SQUAD = {"text": ["Paris", "in Paris"], "answer_start": [3, 0]}


def test_references_may_be_numbers_or_squads_objects():
    typed = [(SQUAD, "Paris"), ([{"text": "Paris", "answer_start": 3}], "Paris"), ([4, 4.5], "4.5"), ("[a] b", "[a] b")]
    spelled = [(str(SQUAD), "in Paris"), ("[4, 4.5]", "[4, 4.5]"), ('{"a": 1}', '{"a": 1}')]
    typed.append(({"value": "Paris", "aliases": ["paris"]}, "paris"))
    spelled.append((str({"text": np.array(["Paris"]), "answer_start": np.array([3])}), "Paris"))
    for name, pairs in {"typed": typed, "spelled": spelled}.items():
        logitbook.import_([{"answer": answer, "output": output} for answer, output in pairs], "them", name=name)
        assert logitbook.analyze(name, metric="exact_match").select("estimate", "n").row(0) == (1, len(pairs))


@pytest.mark.parametrize(
    "answer", [{"value": "Paris"}, [["Paris"]], str({"text": {"Paris"}, "answer_start": np.array([3])})]
)
def test_other_references_are_refused_if_a_metric_reads_them(answer):
    rows = [{"prompt": "Where?", "answer": answer}]
    with pytest.raises(InputError, match="neither a text nor a list of texts"):
        asked(rows)
    assert asked(rows, metrics="repetition") == [chat("Where?")]


@pytest.mark.parametrize("system", ["system_prompt", "System prompt", "{system_prompt}"])
def test_the_system_message_may_come_from_a_column(system):
    rows = [{"system_prompt": "Be brief.", "prompt": "Hi", "text": "Ho"}, {"prompt": "Hi", "text": "Ho"}]
    turns = [[{"role": "system", "content": "Be brief."}, *chat("Hi")], chat("Hi")]
    assert asked(rows, system=system) == turns
    assert [json.loads(row["messages"]) for row in scored(rows, system=system, context="prompt")] == turns
    with pytest.raises(InputError, match="one system message for all rows"):
        asked(rows[:1], "stories", system=system, prefix="prompt")


def test_the_in_context_studies_take_no_list_as_a_text_and_no_column_as_a_system_message(model):
    rows = [
        {"text": f"Text {number}", "label": ["bad", "good"][number % 2], "persona": "Be brief."} for number in range(8)
    ]
    with pytest.raises(InputError, match="one system message for all rows"):
        logitbook.extract("task-learning", rows, model=model, system="persona", k=1)
    with pytest.raises(InputError, match="is not a text"):
        logitbook.extract("task-learning", [row | {"text": row["text"].split()} for row in rows], model=model, k=1)


def test_a_system_message_may_be_one_word_but_no_missing_column():
    assert asked(["Hi"], system="Translate")[0][0]["content"] == "Translate"
    with pytest.raises(InputError, match="no column 'system_prompt'"):
        asked(["Hi"], system="system_prompt")


@pytest.mark.parametrize("turns", [chat("Who?"), chat("Who?", "Otters."), chat("who? ", "Otters.", "Why?", "Fish.")])
def test_the_model_never_sees_the_answer_to_its_prompt(turns):
    system = [{"role": "system", "content": "Be brief."}]
    rows = [{"prompt": "Who?", "messages": system + turns, "text": "Owls."}]
    assert asked(rows) == [system + chat("Who?")]
    assert json.loads(scored(rows, context="prompt")[0]["messages"]) == system + chat("Who?")


def test_a_repeat_is_refused_unless_the_other_rows_explain_it():
    turns = chat("Who?", "Otters.", "Go on.", "Owls.")
    first, later, new = ({"prompt": prompt, "messages": turns} for prompt in ("Who?", "Go on.", "Why?"))
    assert asked([later, new]) == [turns + chat("Go on."), turns + chat("Why?")]
    assert asked([{"prompt": "", "messages": turns + chat("Who?")}]) == [turns + chat("Who?")]
    for rows in ([later], [first, later], [first, new]):
        with pytest.raises(InputError, match="row 1: `messages` has the prompt and an answer"):
            asked(rows)
    with pytest.raises(InputError, match="has the prompt and an answer"):
        asked([first], templates={"kind": "Please: {prompt}"})
    assert asked([first], templates={"sure": "Sure? {prompt}"}, ask_again=True) == [turns + chat("Sure? Who?")]
    with pytest.raises(InputError, match="has the prompt and an answer"):
        scored([QUESTION | {"messages": chat("Who swam?", "Otters, I think.")}], "multiple-choice", pmi=False)


def test_a_text_is_not_scored_after_itself():
    with pytest.raises(InputError, match="ends with the text to score"):
        scored([{"messages": chat("Who?", "Otters."), "good": "Otters.", "bad": "Owls."}], "minimal-pairs")
    with pytest.raises(InputError, match="ends with the text to score"):
        scored([{"messages": chat("Who?", "Otters."), "continuation": " Otters."}])


def test_a_factor_may_be_the_system_message():
    rows = scored([("Hi", "Ho")], system="persona", factors={"persona": ["Be kind.", "Be curt."]})
    assert [json.loads(row["messages"])[0]["content"] for row in rows] == ["Be kind.", "Be curt."]


def test_an_answer_that_is_no_reference_can_be_set_aside():
    rows = [{"prompt": "Where?", "answer": {"city": "Paris", "aliases": ["paris"]}}]
    with pytest.raises(InputError, match="For none, use --set reference="):
        asked(rows)
    assert asked(rows, reference="") == [chat("Where?")]


def test_going_on_from_the_assistants_turn_is_announced_once(caplog):
    asked([chat("Who?", "Otters."), chat("Why?", "Fish.")])
    assert caplog.text.count("the model goes on from it") == 1
