"""What is stored of a generation: where it ends, its thinking, its raw values and its draws."""

import copy
import math

import pytest
import torch
from helpers import (
    BERT,
    SMOL_CHAT,
    encode,
    generated_ids,
    plain_generation,
    plain_logits,
    save,
    scripted,
    tiny,
    tokenizer,
)
from pytest import approx

import logitbook
from logitbook.extract.generation.pooled_lanes import PooledLanes

NEWLINE, TWO_NEWLINES = 198, 628


def only(model, prompt="Say:", **options):
    return logitbook.generate([prompt], model, **{"max_new_tokens": 20} | options).row(0, named=True)


@pytest.mark.parametrize(
    ("tokens", "stop", "text", "reason"),
    [
        ([" one", TWO_NEWLINES, " two"], "\n\n", " one", "stop"),
        ([" one", 44320, NEWLINE, " two"], "\xa0\n", " one\n", "stop"),  # The first is a line break and that space.
        ([" one", '."', " two"], ".", " one", "stop"),
        ([" one", " two", " three"], ["three", "e tw"], " on", "stop"),
        ([" one", " 🍕", " two"], "🍕", " one ", "stop"),
        ([" one", " two"], "Say", " one two", "eos"),  # The prompt does not count.
        ([" one", " two"], ": one", " one two", "eos"),
    ],
)
def test_stop_strings(tokens, stop, text, reason):
    output = only(scripted(*tokens), stop=stop)
    assert (output["text"], output["finish_reason"]) == (text, reason)


def test_a_stop_string_ends_its_own_row_at_once():
    outputs = logitbook.generate(
        ["Say:", "Say two"], scripted(" one", " two", " three", " four"), stop="one", max_new_tokens=9
    )
    assert outputs.select("text", "n_tokens", "finish_reason").rows() == [(" ", 1, "stop"), (" three four", 3, "eos")]


def test_offsets_spell_the_text_where_tokens_split_characters():
    output = only(scripted(" A", " 🍕", " swam"), max_new_tokens=6)
    assert (output["text"], output["finish_reason"]) == (" A 🍕 swam", "length")
    spans = logitbook.sql("SELECT char_start, char_end FROM tokens ORDER BY position").rows()
    assert spans == [(0, 2), (2, 4), (2, 4), (2, 4), (4, 7), (7, 9)]


def test_every_end_token_of_the_generation_config_ends_a_turn(tmp_path):
    network, _ = scripted(" one", " two", " three")
    network.generation_config.eos_token_id = [50256, *encode(" two")]
    assert only(save(network, tmp_path / "a"))["text"] == " one"
    network.generation_config.eos_token_id = [50256, *encode(" three")]
    assert only(save(network, tmp_path / "a"))["text"] == " one two"  # They are part of the key.


def test_a_checkpoints_own_decoding_defaults_are_ignored(network, tmp_path):
    opinionated = copy.deepcopy(network)
    opinionated.generation_config.update(do_sample=True, temperature=5.0, top_k=3, repetition_penalty=9.0)
    output = only(save(opinionated, tmp_path / "a"), max_new_tokens=8)
    assert generated_ids() == [plain_generation(network, encode("Say:"), max_new_tokens=8)]
    assert [output[name] for name in ("temperature", "top_k", "top_p", "beams", "max_new_tokens")] == [0, 0, 1, 1, 8]


def test_values_are_raw_whatever_the_decoder(model, network, column):
    output = only(model, temperature=0.5, top_k=40, max_new_tokens=5, logits=True)
    [ids] = generated_ids()
    logits = plain_logits(network, encode("Say:") + ids)[1:-1].double()
    expected = logits.log_softmax(1)[range(5), ids]
    assert column("SELECT logprob FROM tokens ORDER BY position") == approx(expected.tolist(), abs=1e-4)
    assert output["logprob"] == approx(float(expected.sum()), abs=1e-3)
    assert (
        column("SELECT rank FROM tokens ORDER BY position")
        == ((logits > logits[range(5), ids, None]).sum(1) + 1).tolist()
    )
    assert (
        column("SELECT token_id FROM top_tokens ORDER BY position, rank") == logits.topk(10).indices.flatten().tolist()
    )
    assert column("SELECT logits[8] FROM tokens ORDER BY position") == approx(logits[:, 7].tolist(), abs=1e-4)
    assert column("SELECT count(*) FROM scores") == column("SELECT count(*) FROM words") == [0]


@pytest.mark.parametrize("decoder", ["sample", "nucleus", "look-back"])
def test_draws_depend_on_the_seed_and_the_prompt_alone(abridged_folder, decoder):
    def texts(prompts, store, lanes=64, **options):
        model = logitbook.Model(abridged_folder, device="cpu")
        model.snapshot().generator.most_lanes = lanes
        options |= {"look_back": 99} if decoder == "look-back" else {}
        outputs = logitbook.generate(prompts, model, store=store, decoders=decoder, **{"max_new_tokens": 8} | options)
        return {(prompt, sample): text for prompt, sample, text in outputs.select("prompt", "sample", "text").rows()}

    prompts = ["Otters", "The soup was", "The soup is"]
    whole = texts(prompts, "whole", samples=5)
    assert len(set(whole.values())) == 15
    texts(prompts[1:], "resumed", lanes=1, samples=2)
    assert texts(prompts[::-1], "resumed", lanes=10, samples=5) == whole
    assert all(whole[key].startswith(text) for key, text in texts(prompts, "short", max_new_tokens=3).items())
    assert set(texts(prompts, "other", seed=1).values()).isdisjoint(whole.values())


def test_items_with_one_prompt_get_draws_of_their_own(model):
    assert logitbook.generate(["Otters"] * 4, model, temperature=1, max_new_tokens=5)["text"].n_unique() == 4
    assert logitbook.generate(["Otters"] * 4, model, max_new_tokens=5)["text"].n_unique() == 1


def test_a_finished_job_loads_no_model(folder, no_loading, cli, tmp_path):
    (tmp_path / "prompts.txt").write_text("Otters\nThe soup was\n")
    command = "generate", "prompts.txt", "--model", folder, "--max-new-tokens", 4, "--temperature", 1, "--format=json"
    assert cli(*command, "--samples", 2).rows[0]["computed"] == 4
    assert cli(*command, "--samples", 3).rows[0]["computed"] == 2
    no_loading()
    assert cli(*command, "--samples", 3).rows[0]["computed"] == 0


def thinker(*texts):
    own = copy.deepcopy(tokenizer(SMOL_CHAT))
    own.add_tokens(["<think>", "</think>"], special_tokens=True)
    marks = {mark: own.convert_tokens_to_ids(mark) for mark in ("<think>", "</think>")}
    return scripted(*(marks.get(text, text) for text in texts), name=SMOL_CHAT, first="\n")[0], own


def test_thinking_is_stored_apart_and_stop_strings_see_only_the_answer(column):
    model = thinker("<think>", " hmm", ".", "</think>", "\n\n", "Pike", "!", " Yes")
    output = only(model, stop=[".", "!", "\n\n"])
    assert (output["thinking"], output["text"], output["finish_reason"]) == ("hmm.", "Pike", "stop")
    assert "".join(column("SELECT token FROM tokens WHERE char_start >= 0 ORDER BY position")) == "Pike!"

    cut_short = only(model, max_new_tokens=3)
    assert (cut_short["thinking"], cut_short["text"], cut_short["finish_reason"]) == ("hmm", "", "length")


def test_thinking_that_the_template_opens():
    network, own = thinker(" hmm", "</think>", " Pike")
    own.chat_template = "{{ messages[0].content }}<think>{{ '\n' }}"
    output = only((network, own))
    assert (output["thinking"], output["text"]) == ("hmm", "Pike")


def test_the_chat_template_is_the_default_and_adds_no_second_start_token():
    network, own = tiny(), copy.deepcopy(tokenizer())
    own.add_bos_token, own.chat_template = True, "{{ bos_token }}User: {{ messages[-1].content }} Bot:"
    for chat, text in {None: "<|endoftext|>User: Hi Bot:", False: "<|endoftext|>Hi"}.items():
        only((network, own), "Hi", max_new_tokens=4, chat=chat, store=f"{chat}")
        assert generated_ids(f"{chat}") == [plain_generation(network, encode(text), max_new_tokens=4)]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"max_new_tokens": 128}, "needs 130 tokens, 128 of them new"),
        ({"max_new_tokens": 128, "truncate": True}, "Lower --max-new-tokens"),
        ({"samples": 2}, "all samples would be the same"),
        ({"temperature": -1}, "temperature should be"),
        ({"temperature": math.nan}, "temperature should be"),
        ({"beams": 2, "temperature": 1}, "temperature would have no effect on beam"),
        ({"temperature": 0, "top_p": 0.5}, "top_p would have no effect on greedy"),
        ({"decoders": "nucleas"}, "Did you mean 'nucleus'"),
        ({"decoders": "greedy", "top_p": 0.5}, "has the parameter top_p"),
        ({"decoders": {"mine": {"temprature": 1}}}, "decoder 'mine'.*Did you mean 'temperature'"),
        ({"stop": ""}, "cannot be empty"),
        ({"system": "Be brief."}, "has no chat template"),
        ({"stride": 3}, "no setting 'stride'"),
        ({"pattern": "(a"}, "cannot be used"),
        ({"metrics": "bleu"}, "needs a column 'reference'"),
        ({"metrics": "fluency", "fluency": "/no/such/model"}, "neither a folder nor a hub id"),
    ],
)
def test_refused_before_the_model_loads(folder, no_loading, options, complaint):
    no_loading()
    with pytest.raises(logitbook.InputError, match=complaint):
        only(folder, **options)


def test_a_prompt_is_cut_from_the_left_only_if_allowed(model, network):
    prompt = " ".join(map(str, range(200)))
    assert only(model, prompt, truncate=True, max_new_tokens=8)["n_cut"] == 80
    assert generated_ids() == [plain_generation(network, encode(prompt)[80:], max_new_tokens=8)]


def test_a_masked_model_is_refused():
    with pytest.raises(logitbook.InputError, match="cannot generate"):
        only((tiny("bert", "AutoModelForMaskedLM", vocab_size=30522, pad_token_id=0), tokenizer(BERT)))


@pytest.mark.parametrize("decoder", ["greedy", "nucleus", "beam", "contrastive", "look-back"])
def test_values_that_are_not_finite_are_never_stored(network, decoder, column):
    broken = copy.deepcopy(network)
    broken.model.embed_tokens.weight.data[encode(" volcano")] = math.inf
    with pytest.raises(logitbook.LogitbookError, match="not finite"):
        only((broken, tokenizer()), "A volcano", decoders=decoder)
    assert column("SELECT count(*) FROM generations") == [0]


def test_running_out_of_memory_changes_no_text(folder, model, monkeypatch):
    options = {"temperature": 1, "samples": 8, "max_new_tokens": 6}
    expected, advance = logitbook.generate(["Otters"], model, store="roomy", **options), PooledLanes.advance

    def cramped(self, live):
        if len(live) > 3 and live[0].length == 2:
            raise torch.OutOfMemoryError
        return advance(self, live)

    monkeypatch.setattr(PooledLanes, "advance", cramped)
    assert logitbook.generate(["Otters"], folder, **options)["text"].to_list() == expected["text"].to_list()


def test_a_pool_with_room_for_one_generation(folder, network, monkeypatch):
    monkeypatch.setattr("logitbook.extract.generation.generator._free_bytes", lambda device: 0)
    prompts = ["The soup was very hot", "The soup was very cold", "A b c d e"]
    logitbook.generate(prompts, folder, max_new_tokens=4, device="cpu")
    assert generated_ids() == [plain_generation(network, encode(prompt), max_new_tokens=4) for prompt in prompts]
