import inspect
from pathlib import Path

import numpy as np
import pytest

import logitbook

TEXTS = ["One.", "Two.", "Three.", "Four."]
TABLE = {"item": [n // 2 for n in range(12)], "model": ["a", "b"] * 6, "y": [n * n % 7 for n in range(12)]}


@pytest.mark.parametrize(
    ("options", "n_rows"),
    [({"shard": "1/2", "name": 2027}, 2), ({"limit": "3", "dry_run": "false"}, 3), ({"limit": np.int64(2)}, 2)],
)
def test_a_verb_takes_what_the_command_line_takes(model, options, n_rows):
    assert len(logitbook.score(TEXTS, model, **options)["logprob"]) == n_rows


def test_so_do_an_analysis_and_a_model():
    typed = logitbook.compare(TABLE, value="y", margin=0.5, disagreements=False)
    assert logitbook.compare(TABLE, value="y", margin="0.5", disagreements="false").equals(typed)
    endpoint = logitbook.Model("openai:m", base_url="http://127.0.0.1/v1", timeout="2.5", retries="0").served.endpoint
    assert (endpoint.timeout, endpoint.retries) == (2.5, 0)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: logitbook.score(TEXTS, "m", shard=2), "shard should be I/N"),
        (lambda: logitbook.score(TEXTS, "m", shard=(1, 2, 3)), "shard should be I/N"),
        (lambda: logitbook.score(TEXTS, "m", limit=1.5), "limit should be a whole number, not 1.5"),
        (lambda: logitbook.score(TEXTS, "m", budget="much"), "budget should be a number"),
        (lambda: logitbook.Model("m", trust_remote_code="no"), "trust_remote_code should be true or false"),
        (lambda: logitbook.analyze(TABLE, value="y", where="model=a"), "where should be a dict"),
        (lambda: logitbook.compare(TABLE, value="y", between=["model"]), "between should be one text"),
        (lambda: logitbook.regress(["y ~ item"], TABLE), "formula should be one text"),
        (lambda: logitbook.regress("y ~ item", TABLE, baseline=["item"]), "formula should be one text"),
        (lambda: logitbook.regress("y ~ item", TABLE, baseline="1", seed=-1), "seed should be 0 or more"),
        (lambda: logitbook.variance(TABLE, value="y", seed=-1), "seed should be 0 or more"),
        (lambda: logitbook.merge(3), "store should be a name or a path, not 3"),
        (lambda: logitbook.sql("FROM a", tables="a=a.csv"), "tables should be a dict"),
        (lambda: logitbook.status(store=None), "store should be a name or a path"),
    ],
)
def test_an_argument_of_another_kind_is_refused_by_its_name(call, complaint):
    with pytest.raises(logitbook.InputError, match=complaint):
        call()


def test_the_command_line_refuses_a_shard_in_the_same_words(cli):
    ran = cli("score", "texts.txt", "--model", "m", "--shard", "1-2")
    assert (ran.status, "shard should be I/N" in ran.err) == (2, True)


def test_none_and_a_number_mean_what_they_would_to_a_reader():
    Path("rows.csv").write_text("x,y\n" + "".join(f"{x},{x * x % 7}\n" for x in range(12)))
    expected = logitbook.regress("y ~ x", "rows.csv", baseline="1")
    assert logitbook.regress("y ~ x", "rows.csv", baseline=1, encoding=None).equals(expected)


def test_a_notebook_can_show_each_verbs_signature():
    verbs = [verb for name in logitbook.__all__ if inspect.isfunction(verb := getattr(logitbook, name))]
    assert len(verbs) > 10
    assert all(str(inspect.signature(verb)) for verb in verbs)
