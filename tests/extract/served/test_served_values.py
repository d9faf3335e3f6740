"""What is stored of a server's replies, against the local engine on the same weights."""

import re
import zlib

import polars as pl
import pytest
from helpers import ROOT, T5, encode, plain_logits, save, small_t5, tokenizer
from hypothesis import given, settings
from hypothesis import strategies as st
from mock_server import mock_server, spelled
from polars.testing import assert_frame_equal

import logitbook
from logitbook.extract.served.choices import Question
from logitbook.extract.served.replies import Token, parse_reply
from logitbook.extract.served.spans import spans
from logitbook.store import Store

TEXTS = [
    ("The soup was", " too salty"),
    ("Mood: ", "calm"),
    ("She opened the note", "book"),
    ("", "A naïve 🦦 🦦 swam — far."),
    ("我喜欢", "水獭"),
    ("", "Hi"),
]
SHARED_COLUMNS = {
    "scores": "logprob, n_tokens, n_bytes, merged_join",
    "tokens": "position, logprob, char_start, char_end",
    "words": "position, word, surprisal_bits, n_tokens",
}


def test_a_server_that_drops_the_start_token_from_its_echo_is_refused(server):
    echo = {"tokens": ["The", " cat", "\n"], "token_logprobs": [None, -9.2, -1.2]}  # as llama-cpp-python's is
    reply = {"choices": [{"text": "<|endoftext|>The cat\n", "logprobs": echo}], "usage": {"completion_tokens": 1}}
    server.faults = [lambda handler: handler.send(200, reply)]
    with pytest.raises(logitbook.InputError, match="Leave out --start-text"):
        logitbook.score(["The cat"], "openai:tiny", start_text="<|endoftext|>", **server.options)


@pytest.mark.parametrize(
    ("owner", "start", "served", "rule"),
    [
        ("vllm", [50256], {}, "always"),
        pytest.param("sglang", [], {}, "never", marks=pytest.mark.slow),
        ("openai", [], {"start_text": "<|endoftext|>"}, "auto"),
    ],
)
def test_echoed_scores_equal_the_local_engines(server, model, owner, start, served, rule):
    server.owner, server.start = owner, start
    logitbook.score(TEXTS, model, name="local", start_token=rule, alternatives=5)
    logitbook.score(TEXTS, "openai:tiny", name="served", alternatives=5, **server.options, **served)
    with Store().read() as connection:
        for view, columns in SHARED_COLUMNS.items():
            query = f"SELECT request_id, {columns} FROM {view} WHERE run = ?"
            local, own = (connection.sql(query, params=[run]).pl() for run in ("local", "served"))
            # Within a run of broken characters, only OpenAI's spellings tell the offsets.
            blurred = ["char_start", "char_end"] * (view == "tokens" and owner != "openai")
            assert_frame_equal(own.drop(blurred), local.drop(blurred), check_row_order=False, abs_tol=1e-3)
            assert_frame_equal(
                *(one.filter(pl.col("request_id") != 4) for one in (own, local)), check_row_order=False, abs_tol=1e-3
            )
        query = "SELECT position, rank, token, logprob FROM top_tokens WHERE request_id = 0 AND run = ?"
        local, own = (connection.sql(query, params=[run]).pl() for run in ("local", "served"))
        assert_frame_equal(own, local, check_row_order=False, abs_tol=1e-3)
        never_given = """SELECT count(coalesce(token_id, logit, log_normalizer, entropy, word_end_logprob)) FROM tokens
            WHERE run = $1 UNION ALL SELECT count(coalesce(token_id, logit)) FROM top_tokens WHERE run = $1
            UNION ALL SELECT count(surprisal_corrected_bits) FROM words WHERE run = $1"""
        assert connection.execute(never_given, ["served"]).fetchall() == [(0,)] * 3
        [usage] = connection.sql(
            "SELECT endpoint, served_model, prompt_tokens + completion_tokens FROM usage"
        ).fetchall()
        assert usage == (server.url, "tiny-001", server.billed)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text("ab .\n\\é—好水獭🦦\ufffd", min_size=1, max_size=12), st.sampled_from(["openai", "vllm"]))
def test_tokens_are_found_where_the_tokenizer_puts_them(text, style):
    spellings = [spelled(token, style) for token in encode(text)]
    logprobs = {"tokens": ["<s>", *spellings], "token_logprobs": [None, *[-1] * len(spellings)]}
    tokens = parse_reply({"choices": [{"text": text, "logprobs": logprobs}]}).tokens
    found, true = spans(text, tokens), [(0, 0), *tokenizer()(text, return_offsets_mapping=True).offset_mapping]
    if style == "openai" or not re.search(r"[^\0-\x7f]{2}", text):
        assert found == true
    assert all(start <= first and last <= end for (start, end), (first, last) in zip(found, true, strict=True))


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["The", "cat", "s"], [(0, 3), (3, 7), (7, 8)]),  # SentencePiece's tokens, each decoded alone
        ([" The", " cat", "s", " sat"], [(0, 3), (3, 7), (7, 8)]),
        (["The", " dog", "s"], None),
    ],
)
def test_spellings_that_do_not_add_up(spellings, expected):
    assert spans("The cats", [Token(spelling, -1) for spelling in spellings]) == expected


@pytest.mark.slow
def test_completions_equal_the_local_engines(server, model, column):
    prompts, options = ["Once upon a time", "Name a fish:"], {"max_new_tokens": 6, "name": "both"}
    local = logitbook.generate(prompts, model, **options)
    served = logitbook.generate(prompts, "openai:tiny", api="completions", **options, **server.options)
    same = ["text", "finish_reason", "logprob", "n_tokens"]
    assert_frame_equal(served.select(same), local.select(same), abs_tol=1e-3)
    assert column("SELECT DISTINCT rank FROM tokens") == [1]
    assert column("SELECT count(*) FROM (SELECT DISTINCT request_id, position, char_start, token FROM tokens)") == [12]


def test_every_decoding_field_is_sent_and_samples_have_their_own_seeds(server):
    server.says = lambda prompt: "Cod."
    logitbook.generate(["Name a fish."], "openai:tiny", top_k=3, samples=2, system="Be brief.", **server.options)
    first, second = server.calls
    assert first.pop("seed") != second.pop("seed")
    assert first == second
    assert first["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Name a fish."},
    ]
    wanted = {"temperature": 1, "top_k": 3, "top_p": 1, "min_p": 0, "repetition_penalty": 1, "max_tokens": 256}
    assert {name: first[name] for name in wanted} == wanted


def test_a_stop_string_ends_only_the_answer(server, column):
    server.says = {"a": "<think>Hm. Well.</think> Cod. Or hake.", "b": "Eel. Or ray."}.get
    rows = logitbook.generate(["a", "b"], "openai:tiny", stop=".", **server.options)
    assert rows.select("thinking", "text", "finish_reason").rows() == [
        ("Hm. Well.", "Cod", "stop"),
        (None, "Eel", "stop"),
    ]
    assert (len(server.calls), column("SELECT prompt_tokens + completion_tokens FROM usage")) == (3, [server.billed])


@pytest.mark.parametrize(("prompt", "api"), [("a", "chat"), ("a <think>\n", "completions")])
def test_thinking_that_the_prompt_opened_is_set_apart(server, prompt, api):
    server.says = lambda prompt: "Well so</think> Cod"
    rows = logitbook.generate([prompt], "openai:tiny", api=api, alternatives=0, **server.options)
    assert rows.select("thinking", "text").rows() == [("Well so", "Cod")]


@pytest.mark.parametrize(("other", "is_doubted"), [("Well</think> Cod", True), ("Cod", False)])
def test_a_reply_that_may_be_cut_off_in_opened_thinking_is_counted(server, caplog, other, is_doubted):
    server.says = {"a": other, "b": "Well so " * 9}.get
    logitbook.generate(["a", "b"], "openai:tiny", max_new_tokens=8, alternatives=0, name="r", **server.options)
    assert ("1 replies that reached the token limit" in caplog.text) == is_doubted
    caplog.clear()
    logitbook.analyze("r", metric="words")
    assert ("1 replies that reached the token limit" in caplog.text) == is_doubted


def test_an_answer_may_speak_of_the_closing_mark(server):
    server.says = lambda prompt: "End with </think> there."
    assert logitbook.generate(["a"], "openai:tiny", alternatives=0, **server.options)["thinking"].item() is None


def test_a_stored_reply_is_kept_when_more_alternatives_are_wanted(server, column, caplog):
    for alternatives, text in enumerate(["glad", "low"]):
        server.says = lambda prompt, text=text: text
        logitbook.generate(["a"], "openai:tiny", name=text, alternatives=alternatives, **server.options)
    assert (column("SELECT text FROM generations"), len(server.calls)) == (["glad", "glad"], 1)
    assert "give a new tag" in caplog.text


def test_a_sum_without_its_first_token_is_not_set_beside_a_whole_one(server, model, caplog):
    logitbook.score(TEXTS, [model, "openai:tiny"], name="both", **server.options)
    [(difference, n)] = logitbook.compare("both").select("difference", "n").rows()
    assert (difference, n) == (pytest.approx(0, abs=1e-3), 4)
    assert "2 trials of openai:tiny are left out" in caplog.text


def test_what_a_server_leaves_out_is_null(server, caplog, column):
    server.gives_logprobs = server.gives_usage = False
    server.says = lambda prompt: "Cod."
    rows = logitbook.generate(["Name a fish."], "openai:tiny", **server.options)
    assert rows.select("text", "logprob", "n_tokens").rows() == [("Cod.", None, None)]
    assert column("SELECT prompt_tokens FROM usage") == [None]
    assert "gave no log-probabilities" in caplog.text
    logitbook.merge("logitbook.duckdb", store="other.duckdb")
    assert_frame_equal(logitbook.sql("FROM replies", store="other.duckdb"), logitbook.sql("FROM replies"))


def test_pairs_that_differ_in_an_unscored_first_token_are_left_out(server, caplog):
    texts = [("The cat sat.", "The cat sit."), ("She runs.", "They runs."), ("獭来了", "狗来了"), ("她来了", "水来了")]
    pairs = [{"good": good, "bad": bad} for good, bad in texts]
    logitbook.extract("minimal-pairs", pairs, model="openai:tiny", name="bare", **server.options)
    assert logitbook.analyze("bare", metric="accuracy").select("n", "coverage").rows() == [(1, 0.25)]
    assert "3 trials of openai:tiny are left out" in caplog.text


@pytest.mark.parametrize(
    ("reply", "lettered", "labelled"),
    [
        ("B", "B", None),
        ("**b.**", "B", None),
        ("(A) negative", "A", None),
        ("The correct answer is B.\nIt says so.", "B", None),
        ("Answer: Positive", "B", "positive"),
        (" negative.\n\nText: more", "A", "negative"),
        ("A positive one, I think", None, None),
        ("not positive", None, None),
        ("B. negative", None, None),
        ("A or B", None, None),
        ("A) or B)", None, None),
        ("B. negative, since it is sad", None, None),
        ("B. It is glad, unlike A.", "B", None),
        ("A) negative B) positive", None, None),
        ("A. negative\nB. positive\nThe answer is B", None, None),
        ("negative\npositive", None, None),
        ("The wrong answer is B", None, None),
        ("The closest answer is B", "B", None),
        ("Sentiment label: positive", "B", "positive"),
        ("B. positive\nA. negative would need a complaint.", "B", None),
        ("Not option B", None, None),
        ("C", None, None),
        ("", None, None),
    ],
)
def test_reading_a_reply(reply, lettered, labelled):
    assert Question({"negative": "A", "positive": "B"}, True).answer(reply) == lettered
    assert Question({"negative": "negative", "positive": "positive"}, False).answer(reply) == labelled


def test_a_chat_only_model_answers_beside_a_local_one(server, model, caplog):
    questions = [
        {"question": f"What is {word}?", "choices": ["a fish", "a bird", "a tree"], "answer": "a fish"}
        for word in ("cod", "eel", "hake", "ray")
    ]
    replies = {"cod": "A", "eel": "The answer is A.", "hake": "B", "ray": "Who knows?"}
    server.says = lambda prompt: next(reply for word, reply in replies.items() if f"is {word}?" in prompt)
    logitbook.extract(
        "multiple-choice", questions, model=[model, "openai:tiny"], api="chat", name="quiz", **server.options
    )
    assert len(server.calls) == 4
    assert "A. a fish\nB. a bird\nC. a tree" in server.calls[0]["messages"][0]["content"]
    chosen = logitbook.sql("SELECT item, continuation FROM replies WHERE chosen")
    assert chosen.rows() == [("1", " a fish"), ("2", " a fish"), ("3", " a bird")]

    # A random model's top 10 have no letters, so only those that it said first are observed.
    own = logitbook.analyze("quiz").filter(model="openai:tiny")
    columns = "scoring", "metric", "estimate", "n", "unparsed", "not_observed"
    assert own.select(columns).rows() == [("sum", "accuracy", 0.5, 4, 1, 10)]
    assert logitbook.compare("quiz", where={"scoring": "sum"})["n"].to_list() == [4]
    page = "".join(file.read_text() for file in logitbook.report().parent.rglob("*.html"))
    assert "1 of 4 replies name no option and count as wrong. 10 of 12 options were not observed" in page


def test_a_pairs_order_does_not_give_its_answer_away(server):
    server.says = lambda prompt: "A"
    pairs = [{"good": f"{n} cats sleep.", "bad": f"{n} cats sleeps."} for n in range(2, 32)]
    logitbook.extract(
        "minimal-pairs", pairs, model="openai:tiny", api="chat", alternatives=0, name="p", **server.options
    )
    n_first = sum("sleep.\nB." in call["messages"][0]["content"] for call in server.calls)
    assert 5 < n_first < 25
    assert logitbook.analyze("p").select("metric", "estimate").rows() == [("accuracy", pytest.approx(n_first / 30))]


def test_a_judge_on_another_server_never_gets_the_subjects_key(server, network, monkeypatch):
    monkeypatch.setenv("LAB_KEY", "for-the-subject")
    server.says = lambda prompt: f"So {prompt}!"
    rows = [{"prompt": word, "label": label} for word, label in [("glad", "happy"), ("low", "sad"), ("odd", "sad")]]
    with mock_server(network, "openai") as judge:
        judge.says = lambda prompt: "Happy" if "glad" in prompt else "sad." if "low" in prompt else "Unsure"
        judged = {"metrics": "judge", "judge": "openai:tiny@1", "judge_base_url": judge.url, "judge_api": "chat"}
        logitbook.generate(rows, "openai:tiny", name="moods", api_key_env="LAB_KEY", **judged, **server.options)
    assert (server.keys, judge.keys) == ({"for-the-subject"}, {"none"})
    assert logitbook.analyze("moods", metric="success").select("estimate", "unparsed").rows() == [
        (pytest.approx(2 / 3), 1)
    ]


@pytest.mark.slow
def test_a_served_judge_of_a_local_model_equals_a_local_judge(server, model, folder):
    rows = [{"prompt": "Be glad", "label": "happy"}, {"prompt": "Be low", "label": "sad"}]
    for name, judge in {"local": folder, "served": "openai:tiny"}.items():
        options = server.options if name == "served" else {}
        logitbook.generate(rows, model, name=name, max_new_tokens=3, metrics="judge", judge=judge, **options)
    steps = logitbook.sql("SELECT run, context, continuation, logprob FROM steps").partition_by(
        "run", include_key=False
    )
    assert_frame_equal(*steps, abs_tol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("study", "data", "options"),
    [
        ("minimal-pairs", "examples/pairs.csv", {}),
        ("multiple-choice", "examples/questions.csv", {}),
        ("surprisal", "examples/words.csv", {"id": "item,condition"}),
        ("prompting", "interface/demo_data", {"limit": 3}),
        ("task-learning", "examples/reviews.csv", {"k": "1,2", "template": "1", "limit": 3}),
        ("label-sensitivity", "examples/reviews.csv", {"k": 2, "seeds": "1,2", "shares": "0,1", "limit": 3}),
    ],
)
def test_each_scoring_study_has_the_local_estimates(server, model, study, data, options):
    both = [model, "openai:tiny"]
    logitbook.extract(study, ROOT / data, model=both, name="r", start_text="<|endoftext|>", **options, **server.options)
    estimates = logitbook.analyze("r").filter(pl.col("metric") != "surprisal_corrected_bits")
    local, served = (
        estimates.filter(model=name).drop("model", "ci_method", "reason") for name in ("tiny", "openai:tiny")
    )
    assert len(served) > 0
    assert_frame_equal(served, local, abs_tol=1e-3, rel_tol=1e-3)
    assert logitbook.report().exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("study", "data", "options"),
    [
        ("task-learning", "examples/reviews.csv", {"k": "1,2", "template": "1"}),
        ("label-sensitivity", "examples/reviews.csv", {"k": 2, "seeds": "1,2", "shares": "0,1", "methods": "direct"}),
        ("numerical-planning", "examples/stories.csv", {"counts": "2,3", "items": 2, "shots": "0,1"}),
        ("content-control", None, {"tasks": "topic,sentiment", "judge": "openai:tiny", "fluency": "none", "items": 1}),
        ("stories", "examples/stories.csv", {"decoders": "greedy,nucleus", "encoder": "none", "prefix_words": 4}),
        ("paraphrase", "examples/paraphrases.csv", {}),
        ("rationale-utility", "examples/questions.csv", {"reader": "openai:tiny"}),
    ],
)
def test_each_study_that_a_chat_only_model_can_do(server, study, data, options):
    server.says = lambda prompt: "A" if "its letter" in prompt else prompt.rpartition("\n")[2][:30]
    asked = {"model": "openai:tiny", "api": "chat", "name": "r", "limit": 3, **options, **server.options}
    assert logitbook.extract(study, data and ROOT / data, dry_run=True, **asked)["input_tokens"][0] > 0
    assert not server.calls
    logitbook.extract(study, data and ROOT / data, **asked)
    estimates = logitbook.analyze("r").filter(model="openai:tiny")
    assert estimates["estimate"].count() > 0
    assert "calibrated" not in estimates.get_column("method", default=[])
    assert logitbook.report().exists()


@pytest.mark.slow
def test_pinto_with_a_served_rationalizer(server, tmp_path):
    server.says = lambda prompt: "It is what it is."
    data, reasoner = ROOT / "examples/questions.csv", save(small_t5(), tmp_path / "t5", T5)
    small = {"epochs": 1, "alternatives": 0, **server.options}
    asked = {"reasoner": reasoner, "methods": "prompted,pinto", "seeds": 0, "las": False, "name": "r"}
    logitbook.extract("pinto", data, model="openai:tiny", **asked, **small)
    assert {"prompted", "pinto"} <= set(logitbook.analyze("r", metric="accuracy")["method"])
    assert logitbook.report().exists()
    logitbook.train("pinto", data, model=reasoner, out="tuned", rationalizer="openai:tiny", **small)
    assert set(logitbook.answer(data, "tuned", **server.options)["rationale"]) == {"It is what it is."}


def test_a_second_call_without_stop_strings_adds_nothing_to_a_generations_values(server):
    server.says = lambda prompt: "<think>Hm.</think> Cod. Or hake, or ling."
    kept = encode("<think>Hm.</think> Cod.")
    [row] = logitbook.generate(["a"], "openai:tiny", stop=".", **server.options).rows(named=True)
    logprobs = plain_logits(server.network, encode("a") + kept).log_softmax(-1)[range(len(kept)), kept]
    assert (row["n_tokens"], row["logprob"]) == (len(kept), pytest.approx(float(logprobs.sum()), abs=1e-3))
    rows = logitbook.generate(["b"], "openai:tiny", stop=".", alternatives=0, **server.options)
    assert rows["n_tokens"].to_list() == [len(encode(server.says("b")))]


def test_a_character_that_llama_cpp_lists_by_its_last_part_has_no_log_probability(server, column):
    """As build 9222 replies. It wrote the otter as three tokens, and the é as one."""
    listed = [
        {"token": token, "logprob": -1, "top_logprobs": [{"token": top, "logprob": -1}]}
        for token, top in [("é", "é"), ("🦦", ""), ("!", "?")]
    ]
    choice = {"message": {"content": "é🦦!"}, "logprobs": {"content": listed}, "finish_reason": "length"}
    server.owner = "llamacpp"
    server.faults = [lambda handler: handler.send(200, {"choices": [choice], "usage": {"completion_tokens": 5}})]
    assert logitbook.generate(["a"], "openai:tiny", **server.options).select("logprob", "n_tokens").row(0) == (None, 5)
    assert column("SELECT logprob FROM tokens ORDER BY position") == [-1, None, -1]


@pytest.mark.slow
def test_pinto_simulates_no_answer_that_a_server_refused_to_score(server, tmp_path, column):
    refusal, reply = {"choices": [{"text": "", "finish_reason": "content_filter"}]}, server.reply
    server.says = lambda prompt: "It is."
    server.reply = lambda body: (
        refusal if body.get("echo") and zlib.crc32(body["prompt"].encode()) % 9 == 0 else reply(body)
    )
    asked = {"reasoner": save(small_t5(), tmp_path / "t5", T5), "methods": "prompted", "seeds": 0, "epochs": 1}
    logitbook.extract("pinto", ROOT / "examples/questions.csv", model="openai:tiny", **asked, **server.options)
    assert column("SELECT count(*) FROM steps WHERE step ^@ 'choices' AND logprob IS NULL") > [0]
    assert column("SELECT count(*) FROM steps WHERE step ^@ 'simulation'") > [0]
    assert len(logitbook.analyze("pinto")) > 0
