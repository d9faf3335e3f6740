"""Real servers, against the local engine on the same weights."""

import os
import sys

import pytest
import transformers
from helpers import ROOT, SMOL_CHAT, save, tiny, tokenizer
from llama_cpp import listening, llama_server, needs_llama_cpp, write_gguf
from polars.testing import assert_frame_equal

import logitbook

PROMPTS = ["Name a fish.", "Once upon a time"]
TOKENS = "SELECT request_id, position, token, logprob, rank, char_start FROM tokens WHERE run = ? ORDER BY ALL"


def assert_writes_as_locally(local, url, **options):
    for chat in (True, False):
        asked = {"chat": chat, "max_new_tokens": 6, **options}
        ours = logitbook.generate(PROMPTS, local, name="local", **asked)
        theirs = logitbook.generate(PROMPTS, "openai:real", base_url=url, name="served", **asked)
        assert theirs["text"].to_list() == ours["text"].to_list()
        assert_frame_equal(logitbook.sql(TOKENS, ["served"]), logitbook.sql(TOKENS, ["local"]), abs_tol=0.02)


@needs_llama_cpp
def test_llama_cpp_with_a_tiny_model():
    network = tiny(vocab_size=49152, max_position_embeddings=512, bos_token_id=1, eos_token_id=2)
    write_gguf(network, tokenizer(SMOL_CHAT), "tiny.gguf")
    with llama_server("tiny.gguf") as url:
        assert_writes_as_locally(logitbook.Model(network, tokenizer(SMOL_CHAT)), url)
        begun = [
            {"messages": [{"role": "user", "content": "Name a fish."}, {"role": "assistant", "content": "Sure. A"}]}
        ]
        asked = {"max_new_tokens": 4, "stop": ".", "name": "begun"}
        ours = logitbook.generate(begun, (network, tokenizer(SMOL_CHAT)), **asked)["text"].item()
        assert logitbook.generate(begun, "openai:real", base_url=url, **asked)["text"].item() == ours != ""
        # Its own defaults would keep the draws among the top 40, and top_k has to bind.
        for top_k, is_within in {0: False, 40: True}.items():
            sampling = {"temperature": 1, "top_k": top_k, "max_new_tokens": 12, "alternatives": 40}
            logitbook.generate(PROMPTS, "openai:real", base_url=url, name=f"top{top_k}", **sampling)
            assert (logitbook.sql(TOKENS, [f"top{top_k}"])["rank"].null_count() == 0) == is_within
        with pytest.raises(logitbook.InputError, match="does not echo"):
            logitbook.score(PROMPTS, "openai:real", base_url=url)


@pytest.mark.slow
@needs_llama_cpp
def test_llama_cpp_with_a_real_chat_model():
    network = transformers.AutoModelForCausalLM.from_pretrained(SMOL_CHAT, dtype="float32")
    write_gguf(network, tokenizer(SMOL_CHAT), "smol.gguf")
    with llama_server("smol.gguf") as url:
        assert_writes_as_locally(logitbook.Model(network, tokenizer(SMOL_CHAT)), url)
        options = {"model": "openai:real", "base_url": url, "api": "chat", "name": "quiz", "reply_tokens": 12}
        logitbook.extract("multiple-choice", ROOT / "examples/questions.csv", **options)
    [row] = logitbook.analyze("quiz").rows(named=True)
    said = logitbook.sql("SELECT text, continuation FROM replies WHERE chosen").rows()
    assert all(text.endswith(option) for text, option in said)  # It answers as in "B. a spoon".
    assert row["n"] == len(said) + row["unparsed"] == 12 < 2 * len(said)


@pytest.mark.slow
@pytest.mark.skipif("LLAMA_CPP_PYTHON" not in os.environ, reason="LLAMA_CPP_PYTHON names no Python that has its server")
def test_llama_cpp_python_which_echoes():
    network = tiny(vocab_size=49152, bos_token_id=1, eos_token_id=2)
    texts = [("The soup was", " too salty"), ("Mood: ", "calm"), ("A", " naïve 🦦 swam."), ("我喜欢", "水獭")]
    command = [
        os.environ["LLAMA_CPP_PYTHON"],
        "-I",
        "-m",
        "llama_cpp.server",
        "--model",
        "tiny.gguf",
        "--n_threads",
        "1",
    ]
    write_gguf(network, tokenizer(SMOL_CHAT), "tiny.gguf", adds_start=True)
    with listening(command, "v1/models") as url:
        theirs = logitbook.score(texts, "openai:real", base_url=url, concurrency=1)
    ours = logitbook.score(texts, (network, tokenizer(SMOL_CHAT)), start_token="always")
    assert_frame_equal(theirs.select("logprob", "n_tokens"), ours.select("logprob", "n_tokens"), abs_tol=0.02)

    write_gguf(network, tokenizer(SMOL_CHAT), "tiny.gguf")
    with listening(command, "v1/models") as url, pytest.raises(logitbook.LogitbookError, match="shifted by one"):
        logitbook.score(texts, "openai:real@bare", base_url=url)


@pytest.mark.slow
def test_transformers_serve_which_gives_no_log_probabilities(tmp_path):
    folder = save(tiny(vocab_size=49152, bos_token_id=1, eos_token_id=2), tmp_path / "tiny", SMOL_CHAT)
    with listening([sys.executable, "-m", "transformers.cli.transformers", "serve", folder, "--device", "cpu"]) as url:
        for chat in (True, False):
            ours = logitbook.generate(PROMPTS, folder, chat=chat, max_new_tokens=6)
            theirs = logitbook.generate(PROMPTS, f"openai:{folder}", base_url=url, chat=chat, max_new_tokens=6)
            assert [text.strip() for text in theirs["text"]] == [text.strip() for text in ours["text"]]
            assert theirs.select("logprob", "n_tokens").rows() == [(None, 6)] * 2
        with pytest.raises(logitbook.InputError, match="does not echo"):
            logitbook.score(PROMPTS, f"openai:{folder}", base_url=url)
