"""Metrics of imported outputs, against published figures, peer libraries and cases worked out by arithmetic."""

import json
import random
import re
from pathlib import Path

import polars as pl
import pytest
import sacrebleu
from helpers import SHARED, needs_shared, run_python
from nltk.stem.porter import PorterStemmer
from nltk.tokenize import NLTKWordTokenizer
from nltk.translate.meteor_score import meteor_score
from pytest import approx
from rouge_score.rouge_scorer import RougeScorer

import logitbook
from logitbook.analysis.studies.rationale_utility import states
from logitbook.analysis.text.constraints import coverage, produced
from logitbook.analysis.text.overlap import treebank_words
from logitbook.analysis.text.patterns import answers
from logitbook.analysis.text.trees import distance
from logitbook.extract.studies.generate import GenerateSettings
from logitbook.store.text.units import sentences, without_echo
from logitbook.store.text.wordnet import has_wordnet

DATA = SHARED / "generation"


def estimates(data, study="generate", **settings):
    logitbook.import_(data, "them", study=study, name="run", **settings)
    return {row["metric"]: row for row in logitbook.analyze("run").iter_rows(named=True)}


def values(*arguments, **settings):
    return {metric: row["estimate"] for metric, row in estimates(*arguments, **settings).items()}


@needs_shared
@pytest.mark.parametrize(
    ("file", "bleu", "rouge", "ted"),
    [("paranmt_small", 22.89, [54.2, 29.7, 51.0], 0.9125), ("qqp_pos", 47.60, [73.8, 54.6, 72.0], 0.184)],
)
def test_aesops_outputs_give_the_published_figures(file, bleu, rouge, ted):
    rows = pl.read_ndjson(DATA / f"{file}.test.jsonl").with_columns(output_parse="reference_parse")
    found = values(rows, "paraphrase", output="aesop_output")
    assert found["bleu"] == approx(bleu, abs=0.005)
    assert [found[name] for name in ("rouge_1", "rouge_2", "rouge_l")] == approx(rouge, abs=0.05)
    assert (found["ted_r"], found["ted_e"]) == approx((0, ted))


@needs_shared
def test_human_stories_repeat_as_known():
    found = values(DATA / "roc_stories.test.jsonl", "stories", output="continuation", encoder="none")
    assert [found[f"rep_{n}"] for n in (2, 3, 4)] == approx([1.78, 0.35, 0.09], abs=0.005)


@needs_shared
def test_commongens_references_have_their_keywords():
    found = estimates(DATA / "common_gen.validation.jsonl", "content-control", output="target", fluency="none")
    assert found["keyword_coverage"]["estimate"] > 0.99
    assert found["keyword_coverage"]["n_clusters"] == 992  # Two of the sets differ only in their order.


@pytest.mark.parametrize("n_references", [1, 3])
def test_overlap_equals_sacrebleu_rouge_score_and_nltk(n_references):
    rng, words = random.Random(0), ["the", "otter", "otters", "swims", "swimming", "in", "a", "river", ","]

    def sentence(shortest):
        return " ".join(rng.choices(words, k=rng.randint(shortest, 12)))

    pairs = [(sentence(0), [sentence(1) for _ in range(n_references)]) for _ in range(60)]
    rows = [{"output": output, "references": references} for output, references in pairs]
    found = values(rows, metrics="bleu,rouge,meteor")

    columns = list(zip(*(references for _, references in pairs), strict=True))
    assert found["bleu"] == approx(sacrebleu.corpus_bleu([o for o, _ in pairs], columns, tokenize="none").score)
    scorer = RougeScorer(["rouge1", "rouge2", "rougeL"], use_stemmer=True)
    for ours, theirs in {"rouge_1": "rouge1", "rouge_2": "rouge2", "rouge_l": "rougeL"}.items():
        assert found[ours] == approx(sum(scorer.score_multi(r, o)[theirs].fmeasure for o, r in pairs) * 100 / 60)
    options = {} if has_wordnet() else {"wordnet": type("Empty", (), {"synsets": lambda word: []})}
    expected = [meteor_score([r.split() for r in rs], o.split(), stemmer=PorterStemmer(), **options) for o, rs in pairs]
    assert found["meteor" if has_wordnet() else "meteor_no_synonyms"] == approx(sum(expected) * 100 / 60)


def test_a_models_spelling_is_tokenised_as_the_references_are():
    texts = pl.Series(["I can\N{RIGHT SINGLE QUOTATION MARK}t go. Why not, Mr. Li?", "i ca n't go .", "I cannot", ""])
    assert treebank_words(texts).list.join(" ").to_list() == [
        "i ca n't go . why not , mr. li ?",
        "i ca n't go .",
        "i can not",
        "",
    ]


@needs_shared
def test_tokenising_word_by_word_equals_nltks_on_whole_sentences():
    stories = pl.read_ndjson(DATA / "roc_stories.test.jsonl")["continuation"]
    tokenize = NLTKWordTokenizer().tokenize
    expected = [[token.lower() for sentence in sentences(text) for token in tokenize(sentence)] for text in stories]
    assert treebank_words(stories).to_list() == expected


def test_repetition_sums_its_counts_over_texts():
    found = estimates({"id": [1, 2, 3, 4], "output": ["a b a b a", "A a", "", "x"]}, metrics="repetition")
    assert [found[f"rep_{n}"]["estimate"] for n in (2, 3, 4)] == approx([100 * 2 / 5, 100 / 3, 0])
    assert found["diversity"]["estimate"] == approx(3 / 5 * 2 / 3)
    assert [row["empty"] for row in found.values()] == [1] * 5


def test_texts_too_short_to_repeat_have_no_diversity():
    found = estimates([{"output": "a b"}, {"output": "c d"}], metrics="repetition")
    assert found["diversity"]["estimate"] is None
    assert found["diversity"]["reason"]


def test_exact_match_of_a_pattern():
    outputs = ["So the answer is 12.", "It is 7", "No idea", "the answer is 007"]
    rows = [{"output": text, "answer": answer} for text, answer in zip(outputs, ["12", "8", "1", "7"], strict=True)]
    found = values(rows, pattern=r"is (\d+)")
    assert (found["exact_match"], found["pattern_found"]) == (1 / 4, 3 / 4)


@pytest.mark.parametrize("pattern", ["answer (A|B)|pick (A|B)", "answer (A)|B", "[AB]"])
def test_the_answer_is_the_first_group_that_matched_or_the_match(pattern):
    assert values([{"output": "pick B", "reference": "B"}], pattern=pattern)["exact_match"] == 1


@pytest.mark.parametrize(
    ("text", "keywords", "expected"),
    [
        ("The Geese stood by two frisbees.", ["goose", "stand", "frisbee", "by", "cat"], 4),
        ("A catalogue of sandwiches", ["cat", "sand", "sandwich"], 1),
        ("Ice creams melt; cream on ice", ["ice cream", "on cream"], 1),
        ("", ["dog"], 0),
        ("यह कातिब है", ["किताब", "है"], 1),
        ("เขามีป้า", ["ป่า", "ป้า"], 1),
        ("我喜欢猫。", ["猫", "喜欢", "狗"], 2),
        ("コーヒー2杯", ["コーヒー"], 1),
        ("Buy an Apple™ Watch", ["Apple Watch"], 1),
        ("I like C.", ["C++", "C#", "C"], 1),
        ("I like C++ and f#!", ["C", "C#", "c++", "F#"], 2),
        ("5 e-mails for $7", ["$5", "$7", "e mail", "7%"], 2),
        ("Two cafe\N{COMBINING ACUTE ACCENT}s", ["café", "cafe"], 1),
    ],
)
def test_coverage_matches_whole_words_in_any_inflection(text, keywords, expected):
    assert coverage(pl.Series([text]), pl.Series([json.dumps(keywords)])) == ([expected], [len(keywords)])


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("किताब मेरी है", "कातिब मारा हो", 0),
        ("ป่า", "ป้า", 0),
        ("?", "", 0),
        ("un café", "un cafe\N{COMBINING ACUTE ACCENT}", 1),
        ("un cafe\N{COMBINING ACUTE ACCENT}", "un café", 1),
    ],
)
def test_marks_tell_words_apart_and_their_encoding_does_not(source, output, expected):
    rows = [{"source": source, "reference": source, "output": output}]
    found = values(rows, metrics="copy,exact_match,rouge")
    assert [found["copy_rate"], found["exact_match"], found["rouge_1"] / 100] == [expected] * 3


def test_marks_and_signs_count_in_last_words_echoes_and_leaks():
    pairs = [("यह मेरा", "मेरी"), ("यह मेरी।", "मेरी"), ("I like C.", "C++"), ("I like c++!", "C++")]
    assert [produced(text, "words", None, last)[1] for text, last in pairs] == [False, True, False, True]
    assert produced("मेरा घर", "words", "मेरी", None) == (2, None)
    assert [states(text, "कम") for text in ("कमी है", "निकम है", "कमी कम है")] == [False, False, True]


def test_a_short_output_for_a_long_reference_has_a_bleu_of_0():
    rows = [{"output": output, "reference": "no otter swims at night"} for output in ("", "no")]
    assert values(rows, metrics="bleu")["bleu"] == 0


def test_outputs_and_references_with_no_4_grams_have_no_bleu():
    for model, outputs in {"exact": ["Paris", "Rome"], "wordy": ["It is not in Paris", "I do not know that"]}.items():
        logitbook.import_({"output": outputs, "reference": ["Paris", "Rome"]}, model, metrics="bleu", name="run")
    exact, wordy = logitbook.analyze("run", metric="bleu").select("estimate", "reason").rows()
    assert exact == (None, "the outputs have no 4-grams")
    assert wordy[0] == approx(sacrebleu.corpus_bleu(outputs, [["Paris", "Rome"]]).score)
    assert logitbook.compare("run", metric="bleu")["difference"].to_list() == [None]
    assert logitbook.variance("run", metric="bleu").select("n", "share").rows() == [(0, None), (2, 1)]
    assert logitbook.compare("run", metric="bleu", disagreements=True).is_empty()
    assert "BLEU is undefined, as the outputs have no 4-grams." in logitbook.report().read_text()


@pytest.mark.parametrize(
    ("text", "units", "expected"),
    [
        ('"this is a story: redemption in a - small Town!"', "words", (5, True)),
        ("in a small town. ##Explanation: four words", "words", (4, True)),
        ("This is a tale of a town", "words", (7, True)),
        ("This is a story", "words", (0, False)),
        ("redemption in a small village", "syllables", (8, False)),
        ("This is a story. Mr. Li left. He went to town.", "sentences", (2, True)),
        ("One.\nStill one.\n \nTwo towns.", "paragraphs", (2, False)),
        ("", "sentences", (0, False)),
    ],
)
def test_counts(text, units, expected):
    assert produced(text, units, "This is a story", "town") == expected


def test_planning_metrics():
    outputs = {"a b town": 3, "a b c": 3, "town": 4, "": 2}
    rows = [{"output": text, "n": n, "prefix": "So", "last word": "town"} for text, n in outputs.items()]
    found = values(rows, "numerical-planning")
    assert [found[name] for name in ("count_success", "last_word_success", "both_success", "mse")] == [
        0.5,
        0.5,
        0.25,
        13 / 4,
    ]
    cells = logitbook.analyze("run", table="histogram").select("requested", "produced", "n", "share").rows()
    assert cells == [(2, 0, 1, 1.0), (3, 3, 2, 1.0), (4, 1, 1, 1.0)]


def test_tree_distance_at_a_chosen_height():
    first = "(ROOT (S (NP (PRP I)) (VP (VBD ran)) (. .)))"
    second = "(S (NP (DT The) (NN dog)) (ADVP (RB then)) (VP (VBD sat)) (. .))"
    assert [distance(first, second, height) for height in (1, 2, 3, 8)] == [0, 1, 4, 4]
    logitbook.import_(
        [{"output": "x", "output_parse": first, "exemplar_parse": second}], "them", metrics="ted", name="run"
    )
    assert logitbook.analyze("run", metric="ted_e", where={"height": [2, 3]})["estimate"].to_list() == [1, 4]


@pytest.mark.parametrize("parse", ["NP", "(S (NP)", "(S) (S)", ")("])
def test_a_broken_parse_is_refused_with_its_row(parse):
    with pytest.raises(logitbook.InputError, match="row 2: output_parse should be one tree"):
        logitbook.import_([{"output": "x", "output_parse": p} for p in ("(S)", parse)], "them", metrics="ted")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"I am here. You are there. We are fine."', ['"I am here.', "You are there.", 'We are fine."']),
        (
            "“Hi there. Go on.” (It's late. We left.) Fine",
            ["“Hi there.", "Go on.”", "(It's late.", "We left.)", "Fine"],
        ),
        ("`` Hi there. Go on. '' `` Why? '' she said.", ["`` Hi there.", "Go on. ''", "`` Why? '' she said."]),
        ('He said "Go." "Why?" asked Mr. Li.', ['He said "Go."', '"Why?" asked Mr. Li.']),
        ("Ann\xa0B. Li left. So did I.", ["Ann\xa0B. Li left.", "So did I."]),
    ],
)
def test_sentences_inside_quotes_and_brackets(text, expected):
    assert sentences(text) == expected


def test_an_echo_takes_its_closing_marks_with_it():
    assert without_echo("`` Go. '' - He left.", "`` Go. ''") == " - He left."
    assert without_echo("Go. `` No. ''", "`` Go. ''") == " `` No. ''"


@pytest.mark.parametrize(
    ("text", "covered", "uncovered"),
    [
        ("I won\N{RIGHT SINGLE QUOTATION MARK}t, and they don't", ["will", "do", "won't"], ["win", "don"]),
        ("She texted, blogged and went wakeboarding", ["text", "blog", "wakeboard"], []),
        ("Jared and James vaped", ["vape"], ["jar", "jam"]),
    ],
)
def test_coverage_of_negations_and_of_words_that_the_dictionary_lacks(text, covered, uncovered):
    keywords = pl.Series([json.dumps([word]) for word in covered + uncovered])
    assert coverage(pl.Series([text] * len(keywords)), keywords)[0].tolist() == [1] * len(covered) + [0] * len(
        uncovered
    )


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (r"\\boxed{(\w+)}", "café"),
        (r"\b(\p{Ll}{4})\b", "café"),
        (r"\Q\boxed{\E(x)?(.*?)}", "café"),
        (r"[[{]c", "{c"),
    ],
)
def test_a_pattern_that_passes_the_check_finds_its_answer(pattern, expected):
    GenerateSettings(pattern=pattern)
    assert answers(pattern, pl.Series([r"So \boxed{café}.", "No"])).to_list() == [expected, None]


@pytest.mark.parametrize(
    "sentence",
    ["It was cheap (approx. 5 dollars) and good.", "Call `os.path.Join()` now.", "She won (really!) Tuesday."],
)
def test_an_aside_does_not_end_its_sentence(sentence):
    assert sentences(f"{sentence} {sentence}") == [sentence] * 2


def test_a_wordnet_that_nltk_refuses_is_named():
    (folder := Path("nltk_data/corpora/wordnet")).mkdir(parents=True)
    (folder / "lexnames").write_text("00\tadj.all\t3\n")
    Path("second name").hardlink_to(folder / "lexnames")
    code = """if True:
        import os
        os.environ["NLTK_DATA"] = os.path.abspath("nltk_data")
        from logitbook.analysis.text.overlap import meteor
        meteor([["otter"]], [["weasel"]], synonyms=True)
    """
    assert re.search("FileError: Cannot read WordNet: .*lexnames", run_python(code).stderr)
