"""Real processes: killed, repeated, and run side by side."""

import json
import signal
import subprocess
import time
from pathlib import Path

import pytest
from helpers import command, plain_continuation, run_python
from pytest import approx

import logitbook
from logitbook.extract.engine.engine import Engine

N_TEXTS = 2000
SOUND = """SELECT count(*) = count(DISTINCT input) AND sum(n_tokens) = (SELECT count(*) FROM raw_tokens)
    FROM raw_results"""


def write_texts(name, first=0):
    texts = [
        f"{number} otters swam past the old mill at dawn on day {number % 7}."
        for number in range(first, first + N_TEXTS)
    ]
    Path(name).write_text("\n".join(texts))
    return texts


def start(file, folder):
    arguments = command("score", file, "--model", folder, "--device", "cpu", "--format", "json", "--quiet")
    return subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def stored(view="scores"):
    return logitbook.sql(f"SELECT count(*) FROM {view}").item() if Path("logitbook.duckdb").exists() else 0


def wait_for_more_than(count, process, view="scores"):
    while (now := stored(view)) <= count:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.1)
    return now


def test_a_killed_job_goes_on_with_no_gap_and_no_duplicate(folder, network, column):
    texts = write_texts("texts.txt") + write_texts("more.txt", N_TEXTS)
    Path("texts.txt").write_text("\n".join(texts))
    seen = 0
    for ending in (signal.SIGKILL, signal.SIGINT):
        process = start("texts.txt", folder)
        seen = wait_for_more_than(seen, process)  # So `sql` works during an extraction.
        process.send_signal(ending)
        assert "Traceback" not in process.communicate()[1]
        assert seen <= stored() < len(texts)
        seen = stored()

    [outcome] = json.loads(start("texts.txt", folder).communicate()[0])
    assert outcome["computed"] == len(texts) - seen
    assert column("SELECT continuation FROM scores") == texts
    assert column(SOUND) == [True]
    expected = [sum(plain_continuation(network, "", text)) for text in texts[::200]]
    assert column("SELECT logprob FROM scores")[::200] == approx(expected, abs=1e-3)


def test_a_killed_generation_goes_on_with_the_same_samples(folder, column):
    options = {"temperature": 1, "samples": 100, "max_new_tokens": 8}
    Path("prompts.txt").write_text("\n".join(f"Otter {number}" for number in range(12)))
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    process = subprocess.Popen(command("generate", "prompts.txt", "--model", folder, *flags), stderr=subprocess.PIPE)
    seen = wait_for_more_than(0, process, "generations")
    process.kill()
    process.communicate()
    assert seen <= stored("generations") < 1200

    resumed = logitbook.generate("prompts.txt", folder, **options)
    assert (len(resumed), column(SOUND)) == (1200, [True])
    fresh = logitbook.generate("prompts.txt", folder, store="fresh", **options | {"samples": 5})
    assert resumed.filter(resumed["sample"] < 5)["text"].to_list() == fresh["text"].to_list()


def test_two_extractions_share_a_new_store(abridged_folder, column):
    write_texts("a.txt")
    write_texts("b.txt", N_TEXTS // 2)
    processes = [start(file, abridged_folder) for file in ("a.txt", "b.txt")]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * 2
    assert logitbook.status()["stored"].to_list() == [N_TEXTS, N_TEXTS]
    assert column("SELECT count(*) FROM raw_results") == [N_TEXTS * 3 // 2]
    assert column(SOUND) == [True]


def test_an_interrupted_long_text_keeps_its_finished_windows(model, monkeypatch):
    text = " ".join(f"Day {day} was wet." for day in range(600))
    step, steps, stop_at = Engine._step, [], None

    def counted(*arguments):
        if len(steps) == stop_at:
            raise KeyboardInterrupt
        steps.append(None)
        return step(*arguments)

    monkeypatch.setattr(Engine, "_step", counted)
    whole = logitbook.score([text], model, store="whole.duckdb")["logprob"][0]
    n_steps, stop_at = len(steps), len(steps) + 4
    with pytest.raises(KeyboardInterrupt):
        logitbook.score([text], model)
    steps.clear()
    assert logitbook.score([text], model)["logprob"][0] == approx(whole, abs=1e-2)
    assert len(steps) <= n_steps - 3
    assert not list(Path("logitbook.duckdb.spool/drafts").iterdir())


@pytest.mark.parametrize("verb", [["score"], ["generate", "--max-new-tokens=2"]], ids=str)
def test_a_finished_job_ends_without_importing_transformers(verb, folder, cli):
    Path("a.txt").write_text("Hi.")
    cli(*verb, "a.txt", "--model", folder)
    before = Path("logitbook.duckdb").read_bytes()
    code = "import sys, logitbook.cli as c; assert c.main(sys.argv[1:]) == 0 and 'transformers' not in sys.modules"
    ran = run_python(code, *verb, "a.txt", "--model", folder, "--format", "json")
    assert (ran.returncode, ran.stderr) == (0, "")
    assert json.loads(ran.stdout)[0]["computed"] == 0
    assert Path("logitbook.duckdb").read_bytes() == before
