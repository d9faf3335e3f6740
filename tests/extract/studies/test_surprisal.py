import math

import pytest
from helpers import plain_continuation
from pytest import approx

import logitbook

BITS = "SELECT surprisal_bits FROM words"


def bits(network, text):
    return [-value / math.log(2) for value in plain_continuation(network, "", text)]


def test_words_are_grouped_by_offsets_and_add_up(model, network):
    text = "A naïve 🦦  swam\u00a0off.\n\nThen "
    scores = logitbook.extract("surprisal", [text], model=model)
    words = logitbook.sql("FROM words")
    assert (
        words["word"].to_list() == text.split() == [text[a:b] for a, b in words.select("char_start", "char_end").rows()]
    )
    assert words["n_tokens"].to_list()[:3] == [1, 1, 3]
    assert words["surprisal_bits"][2] == approx(sum(bits(network, text)[2:5]), abs=1e-4)
    assert words["surprisal_bits"].sum() + bits(network, text)[-1] == approx(-scores["logprob"][0] / math.log(2))


@pytest.mark.parametrize(("ending", "score_eos"), [(" ", False), ("\n\n", False), ("", True)])
def test_what_follows_the_last_word_is_not_its_surprisal(ending, score_eos, model):
    logitbook.extract("surprisal", ["The dog barked."], model=model, name="bare")
    logitbook.extract("surprisal", ["The dog barked." + ending], model=model, name="ended", score_eos=score_eos)
    query = "SELECT surprisal_bits, surprisal_corrected_bits, n_tokens FROM words WHERE run = ?"
    assert logitbook.sql(query, ["ended"]).to_numpy() == approx(logitbook.sql(query, ["bare"]).to_numpy(), abs=1e-4)


def test_the_correction_moves_the_boundarys_probability_to_the_word_before(model, column):
    logitbook.extract("surprisal", ["The old mat", "The old matron"], model=model, name="whole")
    logitbook.score([("The old", " mat")], model, name="part", start_token="always")
    ends = column("SELECT -word_end_logprob / ln(2) FROM tokens WHERE run = 'whole' AND item = '1' ORDER BY position")
    shift = "SELECT surprisal_corrected_bits - surprisal_bits FROM words WHERE run = ? AND item = '1'"
    assert column(shift, "whole") == approx([ends[0], ends[1] - ends[0], ends[2] - ends[1]], abs=1e-4)
    assert column(shift, "part") == approx([ends[2] - ends[1]], abs=1e-4)


def test_perplexity_and_bits_per_byte(model, network):
    texts = ["A naïve otter swam.", "It rained all day long."]
    logitbook.extract("surprisal", texts, model=model)
    every = [value for text in texts for value in bits(network, text)]
    found = {row["metric"]: row for row in logitbook.analyze("surprisal").to_dicts()}
    assert found["perplexity"]["estimate"] == approx(2 ** (sum(every) / len(every)), rel=1e-4)
    assert found["bits_per_byte"]["estimate"] == approx(sum(every) / len("".join(texts).encode()), rel=1e-5)
    assert (found["surprisal_bits"]["n"], found["surprisal_bits"]["n_clusters"]) == (9, 2)


def test_a_table_of_words_keeps_its_segmentation_ids_and_columns(model, network):
    rows = [
        {"story": "s1", "zone": 10, "word": "slept.", "RT": 410},
        {"story": "s2", "zone": 1, "word": "Hi", "RT": 200},
        {"story": "s1", "zone": 2, "word": "New York", "RT": 350},
    ]
    assert logitbook.extract("surprisal", rows, model=model)["continuation"].to_list() == ["New York slept.", "Hi"]
    words = logitbook.sql("SELECT item, zone, word, RT, surprisal_bits FROM words WHERE story = 's1'").rows()
    tokens = bits(network, "New York slept.")
    assert words == [
        ("s1", 2, "New York", 350, approx(sum(tokens[:2]))),
        ("s1", 10, "slept.", 410, approx(sum(tokens[2:]))),
    ]
    assert logitbook.analyze("surprisal", by="zone").filter(metric="surprisal_bits")["zone"].to_list() == [1, 2, 10]


def test_words_that_share_a_token_get_no_invented_value(model, network, column):
    logitbook.extract(
        "surprisal", [{"word": word} for word in ("some", "thing", ".")], model=model, joiner="", name="joined"
    )
    assert column(f"{BITS} WHERE run = 'joined'") == approx([None, None, bits(network, "something.")[1]], abs=1e-4)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"item": 1, "position": 1, "word": "a"}] * 2, "row 2: text '1' has a second word at position 1"),
        ([{"item": item, "word": "a"} for item in (1, 2, 1)], "row 3: text '1' starts again"),
        ([{"id": number, "word": "a"} for number in (1, 2)], "'id' differs for every word"),
        ([{"item": 1, "word": ""}], "row 1: the word in column 'word' is empty"),
        ([{"item": 1, "condition": name, "word": "a"} for name in "ab"], "row 1: 'condition' changes"),
        ([{"sentence": "a b", "word": "a"}], "both texts and words"),
    ],
)
def test_tables_that_would_give_the_wrong_text_are_refused(rows, message, model):
    with pytest.raises(logitbook.InputError, match=message):
        logitbook.extract("surprisal", rows, model=model)


def test_a_column_that_varies_in_any_text_is_no_factor_of_texts(model):
    rows = [{"item": item, "word": "a", "critical": critical} for item, critical in [(1, 0), (1, 1), (2, 0), (2, 0)]]
    logitbook.extract("surprisal", rows, model=model)
    table = logitbook.analyze("surprisal", by="critical")
    assert table.filter(metric="surprisal_bits").select("critical", "n").rows() == [(0, 3), (1, 1)]
    assert "perplexity" not in table["metric"]


@pytest.mark.parametrize(
    ("numbers", "text"), [([3, 1, 2], "The cat sat."), ([4, 4, 4], "sat. The cat"), (["SOV"] * 3, "sat. The cat")]
)
def test_a_column_called_order_counts_only_if_it_numbers_the_words(model, numbers, text):
    rows = {"item": [1] * 3, "order": numbers, "word": ["sat.", "The", "cat"]}
    assert logitbook.extract("surprisal", rows, model=model)["continuation"].to_list() == [text]


def test_a_column_that_may_name_the_texts_is_asked_about(model):
    rows = {"Passage ID": [1, 1, 2, 2], "word": ["The", "cat.", "A", "dog."]}
    with pytest.raises(logitbook.InputError, match="does 'Passage ID' tell the texts apart"):
        logitbook.extract("surprisal", rows, model=model)
    for chosen, texts in [("passage_id", ["The cat.", "A dog."]), ("", ["The cat. A dog."])]:
        assert logitbook.extract("surprisal", rows, model=model, id=chosen)["continuation"].to_list() == texts


CLOZE = [{"context": "He spread the bread with", "word": "butter"}, {"context": "She fed her", "word": "cat"}]


@pytest.mark.parametrize("settings", [{}, {"templates": {"told": "Story: {context}"}}])
def test_words_with_contexts_of_their_own_are_not_joined(settings, model, network, column):
    with pytest.raises(logitbook.InputError, match=r"'context' changes within a text.*--set text=word"):
        logitbook.extract("surprisal", CLOZE, model=model, **settings)
    logitbook.extract("surprisal", CLOZE, model=model, text="word")
    expected = [-sum(plain_continuation(network, row["context"], " " + row["word"])) / math.log(2) for row in CLOZE]
    assert column(BITS) == approx(expected, abs=1e-4)


@pytest.mark.parametrize("contexts", [["So", "So", "So"], ["So", "", ""], ["So", "So the", "So the dog"]])
def test_one_context_may_be_written_in_several_ways(contexts, model):
    rows = [{"context": context, "word": word} for context, word in zip(contexts, ["the", "dog", "ran"], strict=True)]
    scores = logitbook.extract("surprisal", rows, model=model)
    assert scores.select("context", "continuation").rows() == [("So", " the dog ran")]


def versions(factor, *, numbered=False, n_items=1):
    return [
        {"item": item, factor: level, "word": word} | ({"word_id": number} if numbered else {})
        for item in range(n_items)
        for level, text in {"reduced": "The horse raced", "full": "The horse that raced"}.items()
        for number, word in enumerate(text.split(), 1)
    ]


def test_two_versions_are_not_read_as_one_text(model):
    with pytest.raises(logitbook.InputError, match="'word_id' starts again"):
        logitbook.extract("surprisal", versions("ambiguity", numbered=True), model=model)
    with pytest.raises(logitbook.InputError, match="'condition' changes within the text"):
        logitbook.extract("surprisal", versions("condition"), model=model, id="item")
    story = logitbook.extract("surprisal", versions("sentence_number", numbered=True), model=model)
    assert story["continuation"].to_list() == ["The horse raced The horse that raced"]


def test_word_ids_may_be_an_order_or_a_lexicon(model):
    def text(ids, words, **settings):
        rows = [{"word_id": number, "word": word} for number, word in zip(ids, words.split(), strict=True)]
        return logitbook.extract("surprisal", rows, model=model, **settings)["continuation"].item()

    with pytest.raises(logitbook.InputError, match="does 'word_id' give the words' order"):
        text([2, 1, 3], "dog The ran")
    assert text([2, 1, 3], "dog The ran", order="word_id") == "The dog ran"
    assert text([1, 2, 3, 1, 4], "the cat saw the dog") == "the cat saw the dog"


def test_a_limit_takes_every_version_of_an_item(model):
    scores = logitbook.extract("surprisal", versions("condition", n_items=9), model=model, id="item,condition", limit=3)
    assert scores.group_by("factor_item").len()["len"].to_list() == [2, 2, 2]
