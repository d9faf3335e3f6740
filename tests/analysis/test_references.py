"""An output is set against the right answer, however the data spells that."""

import numpy as np
import pandas as pd
import pytest

import logitbook

SOLVED = [
    {"prompt": "9 twice?", "answer": "She has 9*2=<<9*2=18>>18 in all.\n#### 18", "output": "The answer is 18"},
    {"prompt": "4 twice?", "answer": "He has 4*2=<<4*2=8>>8 in all.\n#### 8", "output": "The answer is 4"},
]


def matches(data, **settings):
    logitbook.import_(data, "writer", name="run", **settings)
    return logitbook.analyze("run", metric="exact_match")["estimate"].item()


@pytest.mark.parametrize("pattern", [r"(\d+)", r"answer is (\d+)"])
def test_worked_solutions_need_a_pattern_of_their_own(pattern):
    with pytest.raises(logitbook.InputError, match="hold more than the answer"):
        matches(SOLVED, pattern=pattern)
    assert matches(SOLVED, pattern=pattern, reference_pattern="#### (.+)") == 0.5
    assert matches(SOLVED, pattern=pattern, reference_pattern="") == 0


def test_a_reference_that_its_pattern_misses_is_named():
    with pytest.raises(logitbook.InputError, match=r"row 2: .*has no match"):
        matches(SOLVED, reference_pattern="#### (18)")


@pytest.mark.parametrize(("output", "pattern"), [("B", ""), ("<answer>B</answer>", r"\<answer\>(.*?)\<\/answer\>")])
def test_an_empty_pattern_and_escaped_angle_brackets(output, pattern):
    assert matches([{"prompt": "Which?", "answer": "B", "output": output}], pattern=pattern) == 1


@pytest.mark.parametrize("save", ["to_csv", "to_parquet"])
@pytest.mark.parametrize(
    "answers",
    [[18.0, 2.5, 7.0], [{"aliases": np.array([alias], object), "value": "2.5"} for alias in ("18", "a", "7")]],
    ids=["floats", "aliases"],
)
def test_answers_as_pandas_saves_them(answers, save):
    table = pd.DataFrame({"prompt": list("abc"), "answer": answers, "output": ["18", "2.5", "70"]})
    getattr(table, save)(file := save.replace("_", "."), index=False)
    assert matches(file) == pytest.approx(2 / 3)


def test_references_show_that_rows_have_moved_under_another_prompt():
    rows = [{"question": f"{n} twice?", "answer": 2 * n, "output": "4"} for n in range(6)]
    logitbook.import_(rows, "writer", name="all", prompt="{question}", dataset="sums")
    logitbook.import_(rows[1:], "writer", name="fewer", prompt="Q: {question}", dataset="sums")
    with pytest.raises(logitbook.InputError, match="would pair different items"):
        logitbook.compare("all", "fewer")


def test_a_reference_that_is_worded_as_the_outputs_are():
    rows = [{"prompt": "Which?", "answer": "The answer is 1.", "output": "So the answer is 1."}]
    with pytest.raises(logitbook.InputError, match="hold more than the answer"):
        matches(rows, pattern=r"answer is (\d)")
    rows = [{"prompt": "Which?", "answer": "Stadt: Ürümqi", "output": "Die Stadt: Ürümqi"}]
    assert matches(rows, pattern=r"Stadt: (\w+)", reference_pattern=r"Stadt: (\w+)") == 1


def test_json_that_a_model_is_to_write_may_have_aliases():
    written = '{"name": "Robert", "aliases": ["Rob"]}'
    assert matches([{"prompt": "Who?", "answer": written, "output": written}]) == 1


def test_an_import_joins_a_run_that_keeps_its_references_whole(model):
    logitbook.generate(SOLVED, model, name="run", pattern=r"(\d+)", reference_pattern="", max_new_tokens=1)
    assert len(logitbook.import_(SOLVED, "writer", name="run")) == 2
