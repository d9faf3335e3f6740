"""Servers that fail, refuse or change, and what is paid for."""

import logging
import subprocess
import threading
import time
from pathlib import Path

import pytest
from helpers import ROOT, command, run_python
from mock_server import Handler, failing, mock_server

import logitbook

TEXTS = [f"Text number {n}." for n in range(12)]
KEY = "sk-5ecret-0123456789"
AT_ONCE = {"retry_after_ms": 1}


def score(server, texts=TEXTS, model="openai:tiny", **options):
    return logitbook.score(texts, model, **{"alternatives": 1, "name": "r", **server.options, **options})


def test_passing_faults_cost_no_results(server):
    server.faults = [
        failing(429, retry_after=1),
        failing(500, **AT_ONCE),
        None,
        lambda handler: handler.connection.close(),
        lambda handler: handler.send(200, b'{"choi', length=500),
        lambda handler: handler.send(200, b"<html>"),
        lambda handler: handler.send(200, {"choices": []}),
        lambda handler: handler.send(200, {"choices": [{"text": "Te", "finish_reason": "abort"}]}),
        lambda handler: time.sleep(3),
    ]
    troubled = score(server, timeout=2)
    assert server.times[1] - server.times[0] >= 1  # Without Retry-After, it would be half of that.
    assert len(server.calls) >= len(TEXTS) + 8
    assert troubled["logprob"].to_list() == score(server, store="calm.duckdb")["logprob"].to_list()


def test_a_lasting_fault_keeps_what_is_finished(server, column):
    server.faults = [None] * 5 + [failing(503, "overloaded", **AT_ONCE)] * 3
    with pytest.raises(logitbook.LogitbookError, match=r"keeps failing \(503\): overloaded"):
        score(server, concurrency=1, retries=2)
    assert column("SELECT n_stored FROM runs") == [5]
    server.calls.clear()
    server.delay = 0.05
    assert (len(score(server, concurrency=3)), len(server.calls)) == (12, 7)
    assert 1 < server.most_open <= 3


def test_a_call_that_always_fails_does_not_hold_up_the_rest(server, column):
    server.faults = [lambda handler: handler.send(200, {"error": {"message": "odd bytes"}}), None, failing(500)]
    with pytest.raises(logitbook.LogitbookError, match=r"(?s)row 1: .* odd bytes.*Failed calls: 2"):
        score(server, TEXTS[:5], concurrency=1, retries=0)
    assert column("SELECT n_stored FROM runs") == [3]

    server.calls, server.faults = [], [failing(500)] * 7
    with pytest.raises(logitbook.LogitbookError, match=r"keeps failing \(500\)"):
        score(server, concurrency=1, retries=0)
    assert len(server.calls) == 3

    server.faults, sampled = [failing(500)] * 3, {"samples": 3, "temperature": 1, "max_new_tokens": 1}
    with pytest.raises(logitbook.LogitbookError, match="Failed calls: 3"):
        logitbook.generate(["a", "b"], "openai:tiny", concurrency=1, retries=0, **sampled, **server.options)
    assert column("SELECT prompt FROM generations") == ["b"] * 3


def test_a_request_that_the_server_rejects_names_its_row(server, cli):
    Path("texts.csv").write_text("text\nOne.\nTwo.\n")
    server.faults = [failing(400, "maximum context length is 4")]
    ran = cli("score", "texts.csv", "--model", "openai:tiny", "--base-url", server.url)
    assert (ran.status, len(server.calls)) == (2, 1)
    assert "texts.csv" in ran.err
    assert "maximum context length is 4" in ran.err


def test_empty_and_refused_replies_are_stored_and_counted(server, caplog):
    def saying(**choice):
        return lambda handler: handler.send(200, {"choices": [{"finish_reason": "stop", **choice}]})

    server.faults = [
        saying(message={"content": None, "refusal": "I cannot."}),
        saying(message={"content": ""}, finish_reason="content_filter"),
        failing(400, code="content_filter"),
        saying(finish_reason="content_filter"),
        saying(message={"content": ""}),
        saying(message={"content": [{"type": "thinking"}, {"type": "text", "text": "Cod."}]}),
    ]
    for _ in range(2):
        rows = logitbook.generate(list("abcdef"), "openai:tiny", name="r", concurrency=1, **server.options)
    assert rows.select("text", "finish_reason").rows() == [("", "refused")] * 4 + [("", "stop"), ("Cod.", "stop")]
    assert len(server.calls) == 6
    assert logitbook.analyze("r", metric="words")["empty"].to_list() == [5]
    assert "r: openai:tiny refused 4 requests" in caplog.text


@pytest.mark.parametrize("gives_usage", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_budget_is_never_passed(server, gives_usage):
    server.gives_usage = gives_usage
    with pytest.raises(logitbook.LogitbookError, match="budget of 40"):
        score(server, budget=40)
    assert 0 < server.billed <= 40
    assert (len(score(server, budget=1000)), len(server.calls)) == (12, 12)


@pytest.mark.slow
def test_a_kill_costs_only_the_calls_in_flight_and_torch_is_never_imported(server):
    Path("texts.txt").write_text("\n".join(TEXTS))
    arguments = ["score", "texts.txt", "--model", "openai:tiny", "--base-url", server.url, "--concurrency", 3]
    server.faults, killed = [None] * 6 + [lambda handler: killed.wait()] * 3, threading.Event()
    with subprocess.Popen(command(*arguments)) as job:
        while len(server.calls) < 9 and job.poll() is None:
            time.sleep(0.01)
        job.kill()
    killed.set()
    ran = run_python(
        "import sys, logitbook.cli as c; c.main(sys.argv[1:]); assert 'torch' not in sys.modules", *arguments
    )
    assert (ran.returncode, len(server.calls)) == (0, 12 + 3), ran.stderr
    assert logitbook.sql("SELECT count(logprob) FROM scores").item() == 12


def test_results_are_keyed_on_endpoint_name_and_tag_and_a_change_is_flagged(server, caplog, column):
    score(server, TEXTS[:2])
    score(server, TEXTS[:2], base_url=server.url + "/", concurrency=2, reply_tokens=9, name="again")
    assert (len(server.calls), "has changed" in caplog.text) == (2, False)
    server.model_id = "tiny-002"
    score(server, TEXTS[:3], name="mixed")
    assert "it was tiny-001, and is now tiny-002" in caplog.text
    logitbook.analyze("mixed")
    assert "Its results come from tiny-001 and tiny-002" in caplog.text
    score(server, TEXTS[:1], "openai:tiny@june", name="tagged")
    score(server, TEXTS[:1], "openai:other", name="other")
    score(server, TEXTS[:1], base_url=server.url.replace("v1", "v2"), name="elsewhere")
    assert [call["model"] for call in server.calls[3:]] == ["tiny", "other", "tiny"]
    assert column("SELECT revision FROM models WHERE model = 'openai:tiny@june'") == ["june"]


def test_a_finished_job_needs_no_server(network):
    with mock_server(network) as server:
        server.options = {"base_url": server.url}
        first = score(server, TEXTS[:1])
    assert score(server, TEXTS[:1]).equals(first)


def test_the_key_reaches_only_the_server(server, cli, monkeypatch, caplog):
    monkeypatch.setenv("LAB_KEY", KEY)
    caplog.set_level(logging.DEBUG)
    Path("texts.txt").write_text("One.")
    arguments = ["score", "texts.txt", "--model", "openai:tiny", "--retries", 0, "--base-url"]
    server.faults = [failing(status, f"Bad key {KEY}") for status in (401, 400, 500)]
    runs = [cli(*arguments, server.url, "--api-key-env", "LAB_KEY") for _ in range(4)]
    runs += [cli(*arguments, server.url, "--api-key-env", KEY), cli(*arguments, f"{server.url}?key={KEY}")]
    runs += [cli(*arguments, server.url.replace("//", f"//me:{KEY}@")), cli("report")]
    assert ([ran.status for ran in runs], server.keys) == ([2, 2, 1, 0, 2, 2, 2, 0], {KEY})
    assert KEY not in "".join(ran.out + ran.err for ran in runs) + caplog.text
    assert not [file for file in Path().rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]
    assert KEY not in str(logitbook.sql("FROM runs").rows())


PAIRS, REVIEWS, QUESTIONS = (ROOT / "examples" / f"{name}.csv" for name in ("pairs", "reviews", "questions"))
PROMPTS = [{"prompt": "Hi", "label": "a"}, {"prompt": "Ho", "label": "b"}]
BEGUN = [{"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well"}]}]


@pytest.mark.parametrize(
    ("owner", "study", "data", "options", "complaint"),
    [
        ("llamacpp", "surprisal", TEXTS, {}, "does not echo"),
        ("llamacpp", "minimal-pairs", PAIRS, {}, "With --api chat"),
        ("llamacpp", "generate", PROMPTS, {"metrics": "judge", "judge": "openai:tiny"}, "A judge needs"),
        ("llamacpp", "generate", PROMPTS, {"metrics": "fluency", "fluency": "openai:tiny"}, "Fluency needs"),
        ("vllm", "generate", PROMPTS, {"metrics": "coherence", "encoder": "openai:tiny"}, "needs weights"),
        ("vllm", "score", TEXTS, {"api": "chat"}, "The study score needs"),
        ("vllm", "prompting", PAIRS, {"api": "chat"}, "The study prompting needs"),
        ("vllm", "label-sensitivity", REVIEWS, {"api": "chat", "k": 2}, "The channel method needs"),
        ("vllm", "pinto", QUESTIONS, {"api": "chat", "methods": "prompted"}, "The method prompted needs"),
        ("vllm", "multiple-choice", QUESTIONS, {"chat": True}, "echoes only plain texts"),
        ("vllm", "paraphrase", ROOT / "examples/paraphrases.csv", {"methods": "syntax", "shard": (1, 2)}, "--shard"),
        ("vllm", "score", TEXTS, {"logits": True, "truncate": True}, "no setting truncate or logits"),
        ("vllm", "score", TEXTS, {"dtype": "float32"}, "takes no dtype"),
        ("vllm", "score", TEXTS, {"base_url": None}, "needs its server's address"),
        ("vllm", "score", TEXTS, {"judge_api": "chat"}, "No model here takes judge_api"),
        ("vllm", "generate", PROMPTS, {"decoders": "greedy,beam"}, "cannot use beam"),
        ("vllm", "generate", PROMPTS, {"decoders": "greedy,typical"}, "not known to apply typical_p"),
        ("somebody", "generate", PROMPTS, {"top_k": 5}, "not known to apply top_k.*--server"),
        ("system", "generate", PROMPTS, {"api": "completions"}, "at most 5 alternatives"),
        ("system", "generate", PROMPTS[:1] + BEGUN, {}, "turn of the assistant's"),
    ],
)
def test_what_a_server_lacks_is_refused_before_any_call(server, owner, study, data, options, complaint):
    server.owner = owner
    with pytest.raises(logitbook.InputError, match=complaint):
        logitbook.extract(study, data, model="openai:tiny", **server.options | options)
    assert (server.calls, Path("logitbook.duckdb").exists()) == ([], False)


def test_a_later_model_is_refused_before_the_first_is_paid_for(server):
    first, second = (
        logitbook.Model("openai:tiny", name=kind, base_url=server.url, server=kind) for kind in ("vllm", "llama.cpp")
    )
    with pytest.raises(logitbook.InputError, match="does not echo"):
        logitbook.score(TEXTS, [first, second])
    assert not server.calls


def test_an_echo_that_is_shifted_by_one_token_is_refused(server):
    """As llama-cpp-python 0.3.16 sends it for a model with no start token."""
    logprobs = {"tokens": ["A", " cat"], "token_logprobs": [None, -9], "top_logprobs": [None, {" sat": -1, " cat": -9}]}
    server.faults = [lambda handler: handler.send(200, {"choices": [{"text": "A cat sat", "logprobs": logprobs}]})]
    with pytest.raises(logitbook.LogitbookError, match="shifted by one"):
        score(server, ["A cat"])


def test_an_unknown_server_that_ignores_echo_costs_one_call(server, column):
    server.owner, server.echoes = "somebody", False
    with pytest.raises(logitbook.InputError, match="does not echo"):
        score(server)
    assert (len(server.calls), column("SELECT count(*) FROM scores")) == (1, [0])


@pytest.mark.parametrize("is_its_own", [False, True])
def test_openais_key_and_headers_go_only_to_their_own_address(server, monkeypatch, is_its_own):
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Gateway-Key: {KEY}")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/" * is_its_own)
    sent = []
    server.faults = [lambda handler: (sent.extend(handler.headers.values()), handler.send(401, {}))]
    with pytest.raises(logitbook.InputError, match="the key in OPENAI_API_KEY" if is_its_own else "--api-key-env"):
        score(server)
    assert sum(KEY in value for value in sent) == 4 * is_its_own


def test_a_key_in_place_of_its_variable_is_not_shown(server):
    server.faults = [failing(401)]
    with pytest.raises(logitbook.InputError, match="environment variable") as caught:
        score(server, api_key_env="gsk_5ecret")
    assert "5ecret" not in str(caught.value)


@pytest.mark.parametrize(
    ("api", "faults", "complaint"), [(None, [], "does not echo"), ("chat", [failing(401)], "refused .401")]
)
def test_a_judge_that_cannot_work_is_found_before_the_subject_is_paid_for(server, network, api, faults, complaint):
    with mock_server(network, "somebody") as judge:
        judge.echoes, judge.faults = False, list(faults)
        judged = {"metrics": "judge", "judge": "openai:tiny", "judge_base_url": judge.url, "judge_api": api}
        with pytest.raises(logitbook.InputError, match=complaint):
            logitbook.generate(PROMPTS, "openai:tiny", max_new_tokens=1, **judged, **server.options)
    assert (len(server.calls), len(judge.calls)) == (0, 1)


@pytest.mark.slow
def test_longer_replies_for_a_judge_do_not_make_the_subject_write_again(server, caplog):
    server.says = lambda prompt: "a"
    judged = {"metrics": "judge", "judge": "openai:tiny", "judge_api": "chat", "alternatives": 0, "name": "r"}
    for reply_tokens in (32, 64):
        logitbook.generate(PROMPTS, "openai:tiny", reply_tokens=reply_tokens, **judged, **server.options)
    assert sum(call["max_tokens"] == 256 for call in server.calls) == len(PROMPTS)
    assert "had other data" not in caplog.text


def test_texts_sampled_under_a_servers_own_defaults_are_not_reused_once_its_kind_is_given(server):
    server.owner, server.says = "a proxy", lambda prompt: "a"
    for kind in (None, "llama.cpp"):
        logitbook.generate(["Hi"], "openai:tiny", temperature=1, alternatives=0, server=kind, **server.options)
    assert [call.get("top_k") for call in server.calls] == [None, 0]


@pytest.mark.parametrize(
    ("usage", "n_calls"),
    [({"prompt_tokens": 0, "completion_tokens": 0}, 5), ({"prompt_tokens": 200, "completion_tokens": 1}, 2)],
)
def test_the_budget_holds_where_usage_is_zero_or_a_template_is_long(server, usage, n_calls):
    reply = {"choices": [{"message": {"content": "a"}}], "usage": usage}
    server.faults = [lambda handler: handler.send(200, reply)] * 8
    with pytest.raises(logitbook.LogitbookError, match="budget of 550"):
        logitbook.generate(list("abcdefgh"), "openai:tiny", max_new_tokens=1, budget=550, **server.options)
    assert len(server.calls) == n_calls


def test_a_server_that_wants_a_key_for_its_list_is_not_taken_for_an_unknown_kind(server, monkeypatch):
    monkeypatch.setattr(Handler, "do_GET", failing(401))
    with pytest.raises(logitbook.LogitbookError, match="without a key"):
        logitbook.generate(["Hi"], "openai:tiny", top_k=5, **server.options)
    assert not server.calls


@pytest.mark.parametrize("fault", [failing(503), failing(404), lambda handler: handler.send(200, b"<html>")])
def test_a_list_of_models_that_fails_changes_neither_the_key_nor_the_sampling(server, monkeypatch, column, fault):
    def generate(prompts, faults):
        monkeypatch.setattr(Handler, "do_GET", lambda handler: (faults.pop() if faults else listing)(handler))
        logitbook.generate(prompts, "openai:tiny", temperature=1, alternatives=0, **server.options)

    listing, server.owner, server.says = Handler.do_GET, "llamacpp", lambda prompt: "a"
    generate(["Hi"], [fault])
    generate(["Hi", "Ho"], [failing(404)] * 9)
    assert [call.get("top_k") for call in server.calls] == [0, 0]
    assert column("SELECT engine FROM raw_scorers") == ["llama.cpp"]


def test_a_server_of_another_kind_than_before_is_flagged(server, caplog):
    score(server, TEXTS[:1])
    server.owner = "sglang"
    score(server, TEXTS[:2])
    assert (len(server.calls), "was taken for vllm, and now for sglang" in caplog.text) == (2, True)
