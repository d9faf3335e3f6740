"""Scores from other tools, from logs that those tools really write."""

import json
from pathlib import Path

import pytest
from helpers import ROOT, save, tiny
from pytest import approx

import logitbook

TASK = {
    "task": "animals",
    "dataset_path": "csv",
    "dataset_kwargs": {"data_files": {"test": str(ROOT / "examples/pairs.csv")}},
    "test_split": "test",
    "output_type": "multiple_choice",
    "doc_to_text": "Say:",
    "doc_to_choice": "{{[good, bad]}}",
    "doc_to_target": 0,
    "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}, {"metric": "mcc"}],
}


def test_lm_evals_samples_give_its_own_figures(cli, caplog):
    from lm_eval import simple_evaluate
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.tasks import TaskManager

    expected = {}
    for seed, name in enumerate(["first", "second"]):
        tracker, arguments = EvaluationTracker("results"), f"pretrained={save(tiny(seed=seed), name)}"
        options = {"task_manager": TaskManager(include_defaults=False), "device": "cpu", "bootstrap_iters": 0}
        found = simple_evaluate("hf", arguments, [TASK], evaluation_tracker=tracker, **options)
        samples = found.pop("samples")
        tracker.save_results_aggregated(found, samples)
        tracker.save_results_samples("animals", samples["animals"])
        expected |= {(name, measure): found["results"]["animals"][f"{measure},none"] for measure in ("acc", "acc_norm")}

    assert "mcc: 16 scores are missing or no single number" in cli("import", "results").err
    estimates = logitbook.analyze("animals")
    assert {
        (model, measure): v for model, measure, v in estimates.select("model", "measure", "estimate").rows()
    } == approx(expected)
    differences = logitbook.compare("animals").select("difference", "n").row(0)
    assert differences == approx((expected["first", "acc"] - expected["second", "acc"], 8))
    assert "of one model and task" in cli("import", "results", "--model", "same").err
    assert "by acc_norm" in logitbook.report().with_name("run-animals.html").read_text()


@pytest.mark.parametrize("kind", ["eval", "json"])
def test_inspects_logs_give_its_own_figures(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import includes

    replies = [ModelOutput.from_content("mockllm/model", "An otter, " * 30) for _ in range(6)]
    for reply in replies:
        reply.usage = ModelUsage()  # Or it would download a tokenizer to count with.
    samples = [Sample(f"Name animal {n}.", target=target, id=n) for n, target in enumerate(["otter", "camel", "An"], 1)]
    task = inspect_ai.Task(samples, scorer=includes(), epochs=2, name="animals")
    [log] = inspect_ai.eval(
        task, get_model("mockllm/model", custom_outputs=replies), log_dir="logs", log_format=kind, display="none"
    )

    rows = logitbook.import_("logs")
    assert rows.select("model", "item", "prompt", "text").row(0) == (
        "mockllm/model",
        "1",
        "Name animal 1.",
        "An otter, " * 30,
    )
    accuracy = log.results.scores[0].metrics["accuracy"].value
    assert logitbook.analyze("animals").select("estimate", "n", "n_clusters").rows() == [(approx(accuracy), 6, 3)]


def test_a_plain_table_of_scores(cli, column):
    rows = ["item;Model;right;time", "1;a;TRUE;0,5", "2;a;false;1,25", "3;a;1;NA", "1;b;0;2", "2;b;0;3,75"]
    Path("mine.csv").write_text("\n".join(rows))
    assert "time: 1 scores are missing" in cli("import", "mine.csv", "--set", "value=right,time").err
    estimates = logitbook.analyze("mine").select("model", "measure", "metric", "estimate").rows()
    assert estimates == [
        ("a", "right", "rate", approx(2 / 3)),
        ("a", "time", "mean", 0.875),
        ("b", "right", "rate", 0),
        ("b", "time", "mean", 2.875),
    ]
    assert logitbook.compare("mine").select("difference", "unmatched_a").rows() == [(0.5, 1), (-2, 0)]
    assert logitbook.regress("value ~ model", "FROM measures WHERE measure = 'time'")["estimate"][1] == approx(2)
    assert column("SELECT count(*) FROM scores") == column("SELECT count(*) FROM words") == [0]

    Path("mine.csv").write_text("item;time\n1;1,250\n")
    assert "line 2: '1,250' in the column 'time' is not plainly" in cli("import", "mine.csv", "--set", "value=time").err


def test_a_cut_off_log_names_its_line(cli):
    whole = {
        "doc_id": 0,
        "doc": {},
        "arguments": {"gen_args_0": {"arg_0": "Hi"}},
        "filtered_resps": [""],
        "metrics": [],
    }
    Path("log.jsonl").write_text(json.dumps(whole) + '\n{"doc_id": 1, "do')
    assert (
        "log.jsonl, line 2 is not as lm-evaluation-harness writes it" in cli("import", "log.jsonl", "--model", "m").err
    )


def test_the_harness_perplexity_is_named_for_what_each_item_has():
    """numpy's booleans are logged as text, and --output_path may name the summary."""
    sample = {
        "doc_id": 0,
        "doc": {},
        "arguments": {"gen_args_0": {"arg_0": "Hi"}},
        "filtered_resps": [["-2.5", "True"]],
    }
    scores = {"perplexity": -2.5, "acc": "True", "small": "1e-05"}
    Path("samples_cloze_2026-01-02T03-04-05.6.jsonl").write_text(
        json.dumps(sample | {"metrics": list(scores)} | scores)
    )
    Path("mine_2026-01-02T03-04-05.6.json").write_text('{"model_name": "m"}')
    rows = logitbook.import_(".").select("model", "measure", "value").rows()
    assert rows == [("m", "logprob", -2.5), ("m", "acc", 1), ("m", "small", 1e-5)]


def write_log(file, prompts):
    """The first question is answered wrongly."""
    lines = (
        {"doc_id": number, "doc": {}, "arguments": {"gen_args_0": {"arg_0": prompt}}, "filtered_resps": [""]}
        | {"metrics": ["acc"], "acc": prompt != "a"}
        for number, prompt in enumerate(prompts)
    )
    Path(file).write_text("\n".join(map(json.dumps, lines)))
    return Path(file)


def test_shuffled_questions_are_not_paired_by_their_numbers():
    logs = {"first": write_log("first.jsonl", "abc"), "second": write_log("second.jsonl", "cab")}
    logitbook.import_(logs["first"], model="first", name="r", dataset="quiz")
    with pytest.raises(logitbook.InputError, match="line 1: first has this prompt as item 2, and not as 0"):
        logitbook.import_(logs["second"], model="second", name="r", dataset="quiz")
    for model, log in logs.items():
        logitbook.import_(log, model=model, name="by_prompt", dataset="quiz", id="prompt")
    assert logitbook.compare("by_prompt").select("difference", "n").rows() == [(0, 3)]
    assert logitbook.compare("by_prompt", disagreements=True).is_empty()


def test_tasks_under_one_name_keep_their_items_apart():
    logitbook.import_([write_log("x.jsonl", "abc"), write_log("y.jsonl", "de")], model="m", dataset="both")
    assert logitbook.analyze("both")["n_clusters"].item() == 5
    with pytest.raises(logitbook.InputError, match=r"as item x/0, and not as 0\. Import both in one command"):
        logitbook.import_("x.jsonl", model="other", dataset="both")


def test_items_that_share_a_prompt_stay_apart():
    logitbook.import_(write_log("same.jsonl", "bbb"), model="m", id="prompt")
    assert logitbook.analyze("same")["n_clusters"].item() == 3
    rows = [{"model": m, "item": n, "prompt": "xy"[(n + m) % 2], "measure": n / 2} for m in (0, 1) for n in range(4)]
    logitbook.import_(rows, value="measure", name="crossed")
    assert logitbook.analyze("crossed")["estimate"].to_list() == [0.75, 0.75]


def test_a_tables_own_models_and_measures_are_not_pooled():
    rows = [{"item": 1, "model": model, "measure": "acc", "value": 1} for model in "ab"]
    with pytest.raises(logitbook.InputError, match=r"several models \(a, b\)"):
        logitbook.import_(rows, model="a", value="value")
    logitbook.import_([rows[0], rows[0] | {"measure": "seconds", "value": 30}], value="value", name="r")
    assert logitbook.analyze("r").select("measure", "estimate").rows() == [("acc", 1), ("seconds", 30)]
