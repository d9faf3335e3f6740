"""The command line's grammar. It imports nothing heavy, so that --help is instant."""

import json
import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from contextlib import suppress
from pathlib import Path
from typing import Any

from logitbook.output import FORMATS

DECODING_OPTIONS = ("max_new_tokens", "temperature", "top_k", "top_p", "decoders", "stop", "samples", "seed")
_ESCAPES = {"\\n": "\n", "\\t": "\t"}
_FILES = "csv, tsv, jsonl, json, parquet, xlsx or txt"


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name.strip(), value


def _unescaped(text: str) -> str:
    return re.sub(r"\\?\\[nt]", lambda escape: _ESCAPES.get(escape[0], escape[0][1:]), text)


def _stops(text: str) -> list[str]:
    """One stop string, or a JSON list of them."""
    with suppress(ValueError):
        if text.startswith('["'):
            return list(json.loads(text))
    return [_unescaped(text)]


def _setting(text: str) -> tuple[str, str | list[str]]:
    name, value = _assignment(text)
    if name == "stop":
        return name, _stops(value)
    has_own_escapes = value.startswith('{"') or name == "pattern"
    return name.replace("-", "_"), value if has_own_escapes else _unescaped(value)


def _option(command: Any, flag: str, metavar: str, meaning: str, **details: Any) -> None:
    """Its default is that of the Python verb."""
    command.add_argument(flag, default=SUPPRESS, metavar=metavar, help=meaning, **details)


def _add_serving_options(command: ArgumentParser) -> None:
    group = command.add_argument_group("served models, named as openai:NAME or openai:NAME@VERSION")
    _option(group, "--base-url", "URL", "an OpenAI-compatible server, such as http://localhost:8000/v1")
    _option(
        group, "--api", "chat|completions", "the only API that the model has; with chat, it answers choices in text"
    )
    _option(group, "--server", "KIND", "openai, vllm, sglang, llama.cpp or other (default: what the server says)")
    _option(group, "--api-key-env", "NAME", "the environment variable with the key (for OpenAI: OPENAI_API_KEY)")
    _option(group, "--start-text", "TEXT", "a start token's spelling, for scored texts that have no context")
    _option(group, "--reply-tokens", "N", "the most tokens for an answer to a choice (default: 32)", type=int)
    _option(group, "--budget", "N", "the most tokens that this command may spend", type=int)
    _option(group, "--concurrency", "N", "calls at a time (default: 8)", type=int)
    _option(group, "--timeout", "SECONDS", "for one reply (default: 600)", type=float)
    _option(group, "--retries", "N", "for a call that fails (default: 6)", type=int)
    for name, metavar in {
        "base-url": "URL",
        "api": "API",
        "server": "KIND",
        "api-key-env": "NAME",
        "start-text": "TEXT",
    }.items():
        _option(group, f"--judge-{name}", metavar, f"--{name} for a judge, reader or other further model")


def _add_loading_options(command: ArgumentParser, *, limits: bool = True) -> None:
    add = command.add_argument
    if limits:
        add("--limit", type=int, metavar="N", help="take a seeded sample of N items from each data set")
    add("--device", default=SUPPRESS, help="cpu, cuda, cuda:N or mps (default: the best there is)")
    add("--trust-remote-code", action="store_true", default=SUPPRESS, help="run code that comes with the model")
    add("--allow-pickle", action="store_true", default=SUPPRESS, help="load .bin weights if there are no safetensors")
    add("--quiet", action="store_true", help="show no progress bar")
    listed = "change a setting; `logitbook studies NAME` lists them"
    add("--set", action="append", default=[], type=_setting, metavar="KEY=VALUE", help=listed)
    _add_serving_options(command)


def _add_model_options(command: ArgumentParser, *, required: bool = True) -> None:
    add = command.add_argument
    models = "hub id, ID@REVISION[,REVISION...], folder, adapter or openai:NAME; repeatable"
    add("--model", action="append", required=required, help=models)
    add("--name", help="the run's name (default: from the study and the data)")
    add("--dry-run", action="store_true", help="show sample prompts and counts, and compute nothing")
    add("--shard", metavar="I/N", help="compute only the Ith of N parts, to merge later")
    add("--dtype", default=SUPPRESS, help="float32, bfloat16 or float16 (default: never coarser than the checkpoint)")
    _option(command, "--device-map", "MAP", "spread the model over GPUs: auto, balanced or sequential")
    _option(command, "--workers", "N", "run N replicas on Ray, one for each GPU", type=int)
    _option(command, "--ray", "ADDRESS", "the Ray cluster to run them on, or auto (default: this machine)")
    add("--model-info", type=Path, metavar="FILE", help="a table with `model`; the rest goes to the models view")
    _add_loading_options(command)


def _add_decoding_options(command: ArgumentParser) -> None:
    _option(command, "--max-new-tokens", "N", "default: 256, or the study's", type=int)
    _option(command, "--temperature", "T", "0 is greedy, which is the default of generate", type=float)
    _option(command, "--top-k", "K", "sample among the K likeliest tokens", type=int)
    _option(command, "--top-p", "P", "sample from the nucleus of this mass", type=float)
    _option(
        command,
        "--decoders",
        "NAMES",
        "such as greedy,beam,nucleus,typical,eta,min-p,contrastive,look-back",
        action="append",
    )
    _option(command, "--stop", "TEXT", "end the answer here; repeatable", action="append", type=_stops)
    _option(command, "--samples", "N", "generations for each prompt", type=int)
    _option(command, "--seed", "N", "for the random draws", type=int)


def _add_own_tables(command: ArgumentParser) -> None:
    meaning = "a file of your own, as a table for a query to join"
    command.add_argument(
        "--with", dest="tables", action="append", default=[], type=_assignment, metavar="NAME=FILE", help=meaning
    )
    _option(command, "--encoding", "NAME", "of your own text files (default: found from their bytes)")
    _option(command, "--sheet", "NAME", "of your own workbooks")


def _add_observation_options(command: ArgumentParser, count: int | str) -> None:
    command.add_argument(
        "sources", nargs=count, metavar="NAME", help="a run or study; with --value, a file, view or query"
    )
    _option(command, "--by", "FACTORS", "split the results by these, with commas between")
    _option(command, "--cluster", "FACTORS", "the independent units (default: item, seed, and a table's participant)")
    _option(command, "--where", "FACTOR=LEVEL", "keep these trials; repeatable", action="append", type=_assignment)
    _option(command, "--metric", "METRICS", "only these")
    _option(command, "--items", "shared|own", "the trials that all of a run's models have (default), or each one's")
    _option(command, "--value", "COLUMNS", "a plain table's column to analyse, or the two that the metric takes")
    _option(command, "--item", "COLUMN", "a plain table's column of items (default: item, item_id or id)")
    _option(command, "--data", "FILE", "the study's scores from elsewhere, in place of a store")
    _add_own_tables(command)


def _add_comparison_options(command: ArgumentParser) -> None:
    _option(command, "--between", "FACTOR", "whose levels to compare (default: model, or run if several are named)")
    _option(command, "--levels", "LEVELS", "only these, in this order")
    _option(command, "--baseline", "LEVEL", "compare each level with this one, and not every pair")
    _option(command, "--adjust", "holm|bh|none", "the correction over all the rows (default: holm)")
    _option(command, "--margin", "SIZE", "test whether the difference is smaller than this", type=float)
    _option(command, "--detect", "SIZE", "how many items would detect this difference", type=float)
    command.add_argument("--same-ids", action="store_true", help="pair the items of different data sets by their ids")
    command.add_argument("--disagreements", action="store_true", help="list the items on which the sides differ")


def _add_regression_options(command: ArgumentParser) -> None:
    command.add_argument("sources", nargs=1, metavar="FORMULA", help='as in "rt ~ surprisal_bits + (1 | participant)"')
    _option(command, "--from", "SOURCE", "a view, query or file (default: scores, or words)", dest="source")
    _option(command, "--family", "linear|logistic", "default: linear")
    _option(command, "--cluster", "COLUMNS", "the independent units, or none (default: item, participant, seed)")
    _option(command, "--by", "COLUMNS", "fit apart for each level of these")
    _option(command, "--baseline", "FORMULA", "add the held-out gain in log-likelihood over this model")
    _option(command, "--seed", "N", "for the held-out folds", type=int)
    _add_own_tables(command)


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="logitbook", description="Run a language model once, keep every token in DuckDB, and ask the rest in SQL."
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str, *, prints_table: bool = True) -> ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.add_argument("--store", default="logitbook.duckdb", metavar="PATH", help="default: %(default)s")
        if prints_table:
            added.add_argument("--format", choices=FORMATS, default="table", help="default: %(default)s")
        return added

    demo = command("demo", "Run a small study on a small model, and write its report")
    _add_model_options(demo, required=False)

    score = command("score", "Score a table with `context` and `continuation`, or `text`")
    score.add_argument("data", nargs="+", type=Path, metavar="FILE", help=_FILES)
    score.set_defaults(study="score")
    _add_model_options(score)

    generate = command("generate", "Generate from a table with `prompt`")
    generate.add_argument("data", nargs="+", type=Path, metavar="FILE", help=_FILES)
    generate.set_defaults(study="generate")
    _add_model_options(generate)
    _add_decoding_options(generate)

    extract = command("extract", "Run a built-in study or a TOML study file")
    train = command("train", "Fine-tune a study's baseline into a model folder")
    for studied in (extract, train):
        studied.add_argument("study", metavar="STUDY")
        studied.add_argument("--data", action="extend", nargs="+", type=Path, metavar="PATH", help="files or folders")
    _add_model_options(extract)
    _add_decoding_options(extract)
    train.add_argument("--model", required=True, help="the hub id or folder to start from")
    train.add_argument("--out", required=True, metavar="DIR", help="the new model's folder")
    _add_loading_options(train)

    answer = command("answer", "Answer new questions with a trained PINTO reasoner, and give the rationales")
    answer.add_argument("data", nargs="+", type=Path, metavar="FILE", help=_FILES)
    answer.add_argument("--model", required=True, metavar="DIR", help="the reasoner's folder")
    answer.set_defaults(study="pinto")
    _add_loading_options(answer, limits=False)

    bring = command("import", "Store outputs or scores that were made elsewhere, such as lm-eval or Inspect logs")
    bring.add_argument("data", nargs="+", type=Path, metavar="FILE", help=_FILES)
    bring.add_argument("--model", metavar="NAME", help="who or what made them (default: what the logs say)")
    bring.add_argument("--study", default="generate", help="default: %(default)s")
    bring.add_argument("--name", help="the run to start or to join (default: from the study and the data)")
    _add_loading_options(bring)

    analyze = command("analyze", "Print the estimates of a run, a study or a table, with 95 percent intervals")
    _add_observation_options(analyze, 1)
    _option(analyze, "--table", "NAME", "another of the study's tables, such as findings or reliability")

    compare = command("compare", "Compare models, runs or conditions, paired where they share items")
    _add_observation_options(compare, "+")
    _add_comparison_options(compare)

    variance = command("variance", "Split a score's variance between items, templates, seeds or other factors")
    _add_observation_options(variance, 1)
    _option(variance, "--of", "FACTORS", "the sources (default: item, template and seed)")
    _option(variance, "--seed", "N", "for the intervals' random draws", type=int)

    _add_regression_options(command("regress", "Fit a linear, logistic or mixed model by formula"))

    report = command("report", "Write the report from the store, with no model", prints_table=False)
    report.add_argument("--figures", default=(), metavar="FORMATS", help="also save each chart as svg, pdf or png")
    for writer in (demo, report):
        writer.add_argument("--out", default="report", metavar="DIR", help="the report's folder (default: %(default)s)")

    sql = command("sql", "Run a read-only query on views such as scores, generations, tokens, words and runs")
    sql.add_argument("query", metavar="QUERY")
    _add_own_tables(sql)

    merge = command("merge", "Add the runs and results of other stores")
    merge.add_argument("sources", nargs="+", metavar="STORE")

    export = command("export", "Write views as Parquet or CSV files", prints_table=False)
    export.add_argument("views", nargs="*", metavar="VIEW", help="default: all with rows, but the large derived ones")
    export.add_argument("--run", action="append", default=[], help="only this run; repeatable")
    export.add_argument("--format", choices=("parquet", "csv"), default="parquet", help="default: %(default)s")
    export.add_argument("--out", default="export", metavar="DIR", help="default: %(default)s")

    remove = command("remove", "Delete runs, and give their space back")
    remove.add_argument("runs", nargs="+", metavar="RUN")
    remove.add_argument("--model", action="append", default=[], help="only this model of the runs; repeatable")
    remove.add_argument("--yes", action="store_true", help="do not ask")

    command("status", "Show what is stored and what is missing")
    command("studies", "List the built-in studies, or one's settings").add_argument("study", nargs="?", metavar="STUDY")
    return parser
