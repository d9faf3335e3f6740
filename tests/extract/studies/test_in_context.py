import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import SHARED, SMOL_CHAT, T5, encode, needs_shared, plain_continuation, small_t5, tiny, tokenizer
from pytest import approx
from sklearn.metrics import f1_score

import logitbook
from logitbook.extract import design, planned
from logitbook.extract.icl import files
from logitbook.extract.icl.formats import MINIMAL
from logitbook.extract.icl.paper_tasks import PAPER_TASKS
from logitbook.extract.icl.splits import paired
from logitbook.extract.icl.tasks import read_tasks
from logitbook.extract.studies.task_learning import TaskLearningSettings, plan

KINDS = {"cat": "animal", "oak": "tall tree", "tin": "metal"}
ROWS = [{"text": f"{word} {n}", "label": label} for word, label in KINDS.items() for n in range(14)]
SMALL = {"k": 4, "seeds": "1,2", "limit": 3, "progress": False}


def run(study, model, data=ROWS, **settings):
    """The run's scores, with their prompts."""
    name = logitbook.extract(study, data, model=model, **SMALL | settings)["run"][0]
    return logitbook.sql("FROM scores WHERE run = ? AND factors['given'] = 'query'", [name])


def demonstrations(context):
    """(Text, label) of each, and the query's text"""
    *shown, query = context.split("\n\n\n")
    pattern = r"(?:cat|oak|tin) \d+"
    return [(re.search(pattern, one)[0], re.split(r"\n|: ", one)[-1]) for one in shown], re.search(pattern, query)[0]


def test_task_learning_shows_each_condition_its_labels(model, network):
    scores = run("task-learning", model, k="3,6", template="1", seeds=None)
    for row in scores.filter(correct=True).to_dicts():
        shown, query = demonstrations(row["context"])
        assert query not in dict(shown)
        assert Counter(text[:3] for text, _ in shown) == dict.fromkeys(KINDS, row["k"] // 3)
        mapping = {(text[:3], label) for text, label in [*shown, (query, row["continuation"].strip())]}
        if row["condition"] == "gold":
            assert mapping == set(KINDS.items())
        elif row["condition"] == "abstract":
            assert len(mapping) == len({label for _, label in mapping}) == 3
            assert row["context"].endswith("\n")  # as in a demonstration
            assert re.fullmatch(
                {"numbers": "[012]", "letters": "[A-Z]", "symbols": "[@#$]"}[row["alphabet"]], row["continuation"]
            )
    assert 0.1 < scores.filter(condition="random")["real_share"].mean() < 0.6
    assert scores.filter(condition="gold", k=6)["context"].str.slice(0, 60).n_unique() == 3
    whole = scores.filter(candidate="tall tree", condition="gold").row(0, named=True)
    assert whole["logprob"] == approx(sum(plain_continuation(network, whole["context"], " tall tree")), abs=1e-3)


def test_a_share_is_exact_and_changes_only_the_labels(model):
    scores = run("label-sensitivity", model, k=6, methods="direct").filter(condition="share", seed=1)
    texts = set()
    for row in scores.to_dicts():
        shown, _ = demonstrations(row["context"])
        assert (
            sum(KINDS[text[:3]] == label for text, label in shown)
            == int(6 * row["share"])
            == round(6 * row["real_share"])
        )
        texts.add(tuple(text for text, _ in shown))
    assert len(texts) == 1


def test_the_four_methods_follow_their_formulas(model):
    everything = logitbook.extract(
        "label-sensitivity", ROWS, model=model, name="run", **SMALL | {"limit": 12, "shares": "1"}
    )
    cell = everything.filter(condition="share", seed=2)
    truth = cell.filter(method="direct", correct=True)["candidate"].to_numpy()
    classes = cell["candidate"][:3].to_numpy()
    for scoring, score in {"sum": pl.col("logprob"), "per-token": pl.col("logprob") / pl.col("n_tokens")}.items():
        direct, channel, empty = (
            cell.filter(method=method, given=given).select(score).to_numpy().reshape(-1, 3)
            for method, given in [("direct", "query"), ("channel", "query"), ("direct", "nothing")]
        )
        p, q = (
            np.exp(direct) / np.exp(direct).sum(1, keepdims=True),
            np.exp(empty).mean(0) / np.exp(empty).mean(0).sum(),
        )
        expected = {"direct": direct, "channel": channel, "calibrated": p / q, "direct++": direct - empty[0]}
        found = logitbook.analyze("run", where={"seed": 2, "condition": "share", "scoring": scoring})
        for method, values in expected.items():
            predicted, own = (
                classes[values.argmax(1)],
                dict(found.filter(method=method).select("metric", "estimate").rows()),
            )
            assert own["accuracy"] == approx((predicted == truth).mean())
            assert own["macro_f1"] == approx(f1_score(truth, predicted, average="macro"))
    each_seed, mean = (logitbook.analyze("run", by=by, metric="macro_f1").filter(share=1) for by in ("seed", []))
    assert dict(mean["method", "estimate"].rows()) == approx(
        dict(each_seed.group_by("method").agg(pl.mean("estimate")).rows())
    )
    zero_shot = logitbook.sql("FROM scores WHERE k = 0 AND method = 'channel' AND candidate = 'metal'").row(
        0, named=True
    )
    assert zero_shot["context"] == "Category: metal\nText:"


@pytest.mark.parametrize("study", ["task-learning", "label-sensitivity"])
def test_a_wider_sweep_computes_only_what_is_new(study, folder, cli, monkeypatch, no_loading):
    monkeypatch.setattr(design, "_BYTES_A_PART", 40_000)
    pl.DataFrame(ROWS).write_csv("kinds.csv")

    def computed(limit, *settings):
        options = [part for setting in settings for part in ("--set", setting)]
        [row] = cli(
            "extract", study, "--data=kinds.csv", "--model", folder, "--limit", limit, *options, "--format=json"
        ).rows
        assert logitbook.status()["missing"].sum() == 0
        return row["computed"]

    computed(2, "k=3", "seeds=1")
    before = logitbook.sql("SELECT count(*) FROM raw_results").item()
    new = computed(3, "k=3,5", "seeds=1,2")
    distinct = logitbook.sql(
        "SELECT count(DISTINCT (context, continuation)) FROM scores WHERE NOT contains(run, '~')"
    ).item()
    assert logitbook.sql("SELECT count(*) FROM raw_results").item() == distinct
    assert new == approx(distinct - before, rel=0.05)  # Two parts in flight may each compute a text.
    assert logitbook.sql("SELECT max(part) FROM raw_requests").item() > 2
    no_loading()
    assert computed(3, "k=3,5", "seeds=1,2") == computed(2, "k=5", "seeds=2") == 0


def test_a_sweep_that_is_interrupted_goes_on(model, monkeypatch):
    monkeypatch.setattr(design, "_BYTES_A_PART", 40_000)
    whole = run("label-sensitivity", model, name="run")
    Path("logitbook.duckdb").unlink()
    with monkeypatch.context() as patch:
        keys, real = iter(range(250)), planned.input_key
        patch.setattr(planned, "input_key", lambda *texts: real(*texts) if next(keys, None) is not None else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run("label-sensitivity", model, name="run")
    assert 0 < logitbook.analyze("run")["coverage"][0] < 1
    assert logitbook.report().exists()
    resumed = run("label-sensitivity", model, name="run")
    assert resumed.drop("logprob").equals(whole.drop("logprob"))
    assert resumed["logprob"].to_list() == approx(whole["logprob"].to_list(), abs=1e-3)


def test_whole_demonstrations_are_dropped_and_models_compared_on_the_same_ones(model, caplog):
    narrow = logitbook.Model(tiny(seed=1, max_position_embeddings=64), tokenizer(), name="narrow")
    scores = run("label-sensitivity", [model, narrow], k="2,8", shares="0,1", methods="direct", name="run")
    cut = scores.filter(model="narrow", k=8)
    assert "there are fewer than k" in caplog.text
    for row in cut.to_dicts():
        assert len(demonstrations(row["context"])[0]) == row["real_k"] < 8
        assert 64 - 20 < len(encode(row["context"] + row["continuation"])) <= 64
    assert set(cut.filter(condition="share")["real_share"]) == {0, 1}
    assert logitbook.status()["missing"].to_list() == [0, 0]

    assert set(logitbook.analyze("run")["k"]) == {None, 2}
    own = logitbook.analyze("run", items="own", metric="sensitivity", where={"method": "calibrated"})
    assert own.filter(k=8)["real_k"].to_list() == approx([cut["real_k"].mean(), 8])
    assert logitbook.compare("run").filter(k=8).select("n", "unmatched_a").unique().rows() == [(0, 3)]
    assert "Demonstrations were left out" in logitbook.report().with_name("run-run.html").read_text()
    run("label-sensitivity", [model, narrow], k=8, shares="0,1", methods="direct", name="apart")
    assert "alike for all the models" in logitbook.report().with_name("run-apart.html").read_text()


def test_a_query_that_cannot_fit_is_refused_before_any_work(folder, no_loading):
    no_loading()
    with pytest.raises(logitbook.InputError, match=r"row 43: item '43' has \d+ tokens"):
        logitbook.extract(
            "task-learning",
            {"train": ROWS, "test": [*ROWS, {"text": "long " * 200, "label": "metal"}]},
            model=folder,
            k=2,
        )


def test_one_file_is_split_by_class_with_duplicates_together(model):
    rows = [*ROWS, *({"text": row["text"].upper(), "label": row["label"].title()} for row in ROWS)]
    scores = run("task-learning", model, rows, limit=None, conditions="gold", template="1", k=6).filter(correct=True)
    prompts = [demonstrations(context.lower()) for context in scores["context"]]
    queries = {query for _, query in prompts}
    assert Counter(query[:3] for query in queries) == dict.fromkeys(KINDS, 7)
    assert scores["item"].n_unique() == 42
    assert not queries & {text for shown, _ in prompts for text, _ in shown}


def test_a_split_column_decides_and_a_users_column_may_have_one_of_our_names(model):
    rows = [row | {"split": "test" if n % 7 == 0 else "train", "alphabet": "Latin"} for n, row in enumerate(ROWS)]
    numbered = pl.DataFrame(rows).with_columns(pl.col("label").rank("dense") - 1)
    numbered.write_csv("emotion.csv")
    for name, data in {"own": rows, "paper": "emotion.csv"}.items():
        scores = run("task-learning", model, data, limit=None, conditions="gold", template="1", name=name)
        assert set(scores["item"]) == {str(n) for n in range(1, 43, 7)}
    assert logitbook.analyze("own", by="real_k,data_alphabet", metric="accuracy")["n_clusters"].item() == 6
    with pytest.raises(logitbook.InputError, match="constant within a trial"):
        logitbook.analyze("own", by="candidate")


def test_a_data_set_with_one_answer_throughout_does_not_decide_the_spread(model):
    for name, count in {"a": 14, "b": 12, "c": 10}.items():
        pl.DataFrame([row for n, row in enumerate(ROWS) if n % 14 < count]).write_csv(f"{name}.csv")
    run("label-sensitivity", model, list(Path().glob("?.csv")), methods="direct", shares="0,1", k=1, name="run")
    assert (logitbook.analyze("run", metric="sensitivity")["se"] == 0).any()
    assert (logitbook.analyze("run", table="spread").filter(metric="sensitivity")["se"] > 0.03).all()
    clipped = logitbook.compare("run", between="method", metric="gler_clipped")["estimate_a"]
    assert clipped.drop_nulls().is_between(0, 1).all()


def test_pairs_with_numeric_labels_in_separate_files(model):
    for split, numbers in {"train": range(6), "test": range(5, 8)}.items():
        lines = [f"q{n};r{n};{n % 2}.0" for n in numbers]
        Path(f"chat_{split}.csv").write_text("\n".join(["Question;Reply;Fits", *lines]))
    data, columns = [Path("chat_train.csv"), Path("chat_test.csv")], {"text": "question,reply", "label": "fits"}
    with pytest.raises(logitbook.InputError, match=r"numeric labels 0, 1. .* --set label_words=0=WORD"):
        run("label-sensitivity", model, data, **columns)
    with pytest.raises(logitbook.InputError, match="gives 5 demonstrations that are not test items"):
        run("label-sensitivity", model, data, k=6, label_words="no,yes", **columns)
    scores = run("label-sensitivity", model, data, k=1, label_words={0: "no", 1: "no doubt"}, **columns)
    row = scores.filter(method="direct", share=1, item="1", correct=True).row(0, named=True)
    assert row["context"].endswith("\n\n\nFirst text: q5\nSecond text: r5\nRelation:")
    assert (row["dataset"], row["continuation"]) == ("chat", " no doubt\n\n\n")  # or "no" would always win


def test_demonstrations_as_chat_turns():
    chatty = logitbook.Model(tiny(max_position_embeddings=256), tokenizer(SMOL_CHAT), name="chat")
    row = (
        run("task-learning", chatty, system="Be brief.", conditions="gold", k=2).filter(correct=True).row(0, named=True)
    )
    turns = json.loads(row["messages"])
    assert [turn["role"] for turn in turns] == ["system", "user", "assistant", "user", "assistant", "user"]
    assert (turns[2]["content"], row["continuation"]) == (KINDS[turns[1]["content"][6:9]], row["label"])


@needs_shared
def test_the_papers_prompts_are_as_published():
    published = json.loads((SHARED / "icl/templates.json").read_text(encoding="utf-8"))
    assert published["datasets"].keys() == PAPER_TASKS.keys()
    for name, theirs in published["datasets"].items():
        ours = PAPER_TASKS[name]
        assert (ours.source[0], ours.task_type, ours.label_column) == (
            theirs["hub_id"],
            theirs["task_type"],
            theirs["label_column"],
        )
        assert [(one.template, list(one.words), one.ending.replace(" ", "_")) for one in ours.natural] == [
            (one["template"], one["label_words"], one["text_ending"]) for one in theirs["natural"]
        ]
    assert list(MINIMAL.values()) == [[one["template"] for one in kind] for kind in published["minimal"].values()]


@needs_shared
def test_a_paper_sized_sweep_is_sized_without_being_built(model):
    everything = {"k": "4,8,16,32", "verbosity": "minimal,manual,verbose", "truncate": True}
    [row] = logitbook.extract("label-sensitivity", SHARED / "icl", model=model, dry_run=True, **everything).to_dicts()
    items = {name: len((SHARED / f"icl/{name}/test.jsonl").read_text().splitlines()) for name in PAPER_TASKS}
    items["snli"] -= 20  # without a label
    items["tweet_eval_hate"] -= 1  # without a text
    cells = 3 * (4 * 5 * 6 + 1)
    assert row["requests"] == sum(
        cells * (2 * items[name] + 3) * len(task.classes) for name, task in PAPER_TASKS.items()
    )


def test_without_data_the_hubs_files_are_used(model, monkeypatch):
    def download(repository, configuration, split):
        assert (repository, configuration) == ("stanfordnlp/sst2", "default")
        pl.DataFrame({"sentence": [f"{split} {n} " for n in range(8)], "label": [0, 1] * 4}).write_parquet(
            f"{split}.parquet"
        )
        return Path(f"{split}.parquet")

    monkeypatch.setattr(files, "download_hub_split", download)
    row = run("label-sensitivity", model, None, datasets="sst2", k=1).filter(share=1).row(0, named=True)
    assert re.fullmatch(r"Review: train \d\nSentiment: \w+\n\n\nReview: validation \d\nSentiment:", row["context"])


def sizes(data, **settings):
    """Each task's numbers of demonstrations and test items."""
    return {task.name: (len(task.train), len(task.test)) for task in read_tasks(data, TaskLearningSettings(**settings))}


def write(**tables):
    for name, rows in tables.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame(rows).write_csv(f"{name}.csv")


def marked(column, *values):
    """The first value has twice the rows of the second."""
    return [row | {column: values[n % 3 // 2]} for n, row in enumerate(ROWS)]


def test_a_split_is_known_by_its_usual_names_and_never_ignored():
    for column, *values in [
        ("split", "train", "eval"),
        ("split", "Training set", "testing"),
        ("dataset", "train", "test"),
    ]:
        assert sizes(marked(column, *values)) == {"data": (28, 14)}
    assert sizes(marked("split", "test", "test")) == {"data": (21, 21)}
    with pytest.raises(logitbook.InputError, match="column 'split' has 'A', 'B', which does not say"):
        sizes(marked("split", "A", "B"))


@pytest.mark.parametrize(
    ("train", "test", "name"),
    [
        ("train_5000", "test_500", "mine"),
        ("training", "testing", "mine"),
        ("trainset", "testset", "mine"),
        ("train", "eval", "mine"),
        ("ReviewsTrain", "ReviewsTest", "Reviews"),
        ("tweet_eval_train", "tweet_eval_test", "tweet_eval"),
        ("train-00000-of-00001", "validation-00000-of-00001", "mine"),
        ("data/train-00000-of-00001-1a2b", "data/test-00000-of-00001-3c4d", "mine"),
    ],
)
def test_a_train_and_a_test_file_are_one_task(train, test, name):
    write(**{f"mine/{train}": ROWS[:30], f"mine/{test}": ROWS[30:]})
    assert sizes("mine") == {name: (30, 12)}


def test_folds_stay_apart_and_a_test_file_with_no_labels_gives_way():
    write(train_1=ROWS[:30], test_1=ROWS[30:], train_2=ROWS[:20], dev_2=ROWS[20:], test_2=[{"text": "?", "label": -1}])
    assert sizes(".") == {"1": (30, 12), "2": (20, 22)}


@pytest.mark.parametrize(
    ("names", "complaint"),
    [
        (["imdb_train", "yelp_test"], "--data yelp_test.csv --set train=imdb_train.csv"),
        (["train", "queries"], "seems to hold the demonstrations for queries.csv"),
        (["train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001"], "are the same split"),
    ],
)
def test_files_that_may_be_a_split_are_not_halved(names, complaint):
    write(**dict.fromkeys(names, ROWS))
    with pytest.raises(logitbook.InputError, match=complaint):
        sizes(".")


def test_each_value_of_a_dataset_column_is_a_task():
    rows = [row | {"dataset": "a" if n % 14 < 10 else "b"} for n, row in enumerate(ROWS[:28])]
    rows += [{"text": f"tin {n}", "label": "yes" if n % 2 else "no", "dataset": "c"} for n in range(4)]
    assert sizes(rows) == {"a": (10, 10), "b": (4, 4), "c": (2, 2)}
    [task] = read_tasks(rows, TaskLearningSettings(datasets="c"))
    assert (task.classes, {one.item for one in task.train + task.test}) == (("no", "yes"), {"29", "30", "31", "32"})
    assert sizes({"train": rows, "test": rows[8:12]}) == {"a": (20, 2), "b": (8, 2)}
    with pytest.raises(logitbook.InputError, match="no demonstrations for the data set 'c'"):
        sizes({"train": rows[:28], "test": rows})


def test_other_prompts_for_the_same_rows_make_another_design():
    def identity(rows, *templates):
        write(sst2=rows)
        return plan("sst2.csv", TaskLearningSettings(k="2", templates=dict(templates)), None).identity

    texts, templates = list("abcdefgh"), [("a", "A: {text}"), ("b", "B: {text}")]
    general, papers = {"text": texts, "label": ["negative", "positive"] * 4}, {"sentence": texts, "label": [0, 1] * 4}
    assert identity(general) != identity(papers)
    assert identity(papers, *templates) != identity(papers, *reversed(templates))


def test_a_label_that_begins_another_needs_an_end_that_the_model_can_read():
    t5 = logitbook.Model(small_t5(), tokenizer(T5), name="t5")
    options = {
        "label_words": "animal=good,tall tree=good grief,metal=bad",
        "conditions": "gold",
        "template": "1",
        "k": 1,
    }
    with pytest.raises(logitbook.InputError, match=r"'good' begins 'good grief' .* --set score_eos=true"):
        run("task-learning", t5, **options)
    assert logitbook.extract("task-learning", ROWS, model=t5, score_eos=True, dry_run=True, **SMALL | options).height


def test_subsets_beside_a_pair_of_splits_do_not_hide_it():
    files = [Path(f"{name}.csv") for name in ("train", "test", "train_1000", "train_5000", "test_100")]
    [pair], others = paired(files)
    assert (pair.train, pair.tests, others) == (files[0], [files[1]], files[2:])
