"""The commands: each is a thin call into the Python interface, imported only when it is the one that runs."""

import atexit
import io
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from logitbook.arguments import DECODING_OPTIONS, make_parser
from logitbook.garbage import collecting_seldom
from logitbook.output import print_records, print_table

if TYPE_CHECKING:
    from logitbook.extraction import Extraction

log = logging.getLogger("logitbook")


def program() -> int:
    """`main`, for a process that ends with it. Collecting and unloading the libraries' modules takes nearly 2 s."""

    @atexit.register  # before the libraries' own handlers, and so after them at the exit
    def skip_the_unloading() -> None:
        if status is not None:
            for stream in filter(None, [sys.stdout, sys.stderr]):
                stream.flush()
            os._exit(status)

    status = None
    with collecting_seldom():
        status = main()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    try:
        return _run(argv)
    except BaseException as error:
        if not _is_interruption(error):
            raise
        log.error("Interrupted. Finished work is kept: the same command goes on from there.")
        return 1


def _is_interruption(error: BaseException | None) -> bool:
    """Some libraries turn Ctrl-C into an error of their own, above all while they are imported."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _is_interruption(error.__context__))


def _run(argv: Sequence[str] | None) -> int:
    parser = make_parser()
    arguments = parser.parse_args(argv)
    if arguments.version:
        from importlib.metadata import version

        print("logitbook", version("logitbook"))
        return 0
    if arguments.command is None:
        parser.print_help(sys.stderr)
        return 2

    from logitbook.store import LogitbookError

    if isinstance(sys.stdout, io.TextIOWrapper):  # A locale's own encoding may lack a model's characters.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        _COMMANDS[arguments.command](arguments)
        sys.stdout.flush()
    except LogitbookError as error:
        log.error("error: %s", error)
        return error.exit_status
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        log.error("error: %s", error)
        return 1
    return 0


def _extraction(arguments: Namespace) -> Extraction:
    from logitbook.extract.keywords import understood
    from logitbook.extraction import Extraction
    from logitbook.models import MODEL_OPTIONS

    given = vars(arguments)

    def among(names: Sequence[str]) -> dict[str, Any]:
        return {name: given[name] for name in names if name in given}

    settings: dict[str, Any] = dict(arguments.set) | among(DECODING_OPTIONS)
    if stops := [*(value for name, value in arguments.set if name == "stop"), *given.get("stop", [])]:
        settings["stop"] = [stop for given_together in stops for stop in given_together]
    return Extraction(
        **among(["study", "data", "model", "store", "name", "limit", "dry_run", "model_info"]),
        shard=understood("shard", given.get("shard")),
        progress=not arguments.quiet,
        model_options=among(MODEL_OPTIONS),
        settings=settings,
    )


def _extract(arguments: Namespace) -> None:
    print_records(_extraction(arguments).perform(), arguments.format)


def _demo(arguments: Namespace) -> None:
    from logitbook import analysing
    from logitbook.reporting import report
    from logitbook.running import DEMO_DATA, DEMO_MODEL

    arguments.study, arguments.data = "prompting", DEMO_DATA
    arguments.model, arguments.name = arguments.model or DEMO_MODEL, arguments.name or "demo"
    if arguments.dry_run:
        _extract(arguments)
        return
    _extraction(arguments).perform()
    main_metrics = ["logprob", "accuracy", "pearson"] if arguments.format == "table" else None
    estimates = analysing.analyze(arguments.name, store=arguments.store, metric=main_metrics)
    _print_frame(estimates, arguments.format)
    log.info("The report is at %s", report(store=arguments.store, out=arguments.out))


def _analyse(arguments: Namespace) -> None:
    """Each of these commands' options is the keyword of its name."""
    from logitbook import analysing

    options = dict(vars(arguments))
    verb, style, sources = getattr(analysing, options.pop("command")), options.pop("format"), options.pop("sources")
    del options["version"]
    if "tables" in options:
        options["tables"] = dict(options["tables"])
    if pairs := options.get("where"):
        options["where"] = {factor: [level for same, level in pairs if same == factor] for factor, _ in pairs}
    _print_frame(verb(*sources, **options), style)


def _print_frame(frame: Any, style: str) -> None:
    if style == "table":
        empty = [column.name for column in frame if len(column) and column.is_null().all()]
        whole = ["coverage"] if "coverage" in frame and (frame["coverage"] == 1).all() else []
        frame = frame.drop("ci_method", *empty, *whole, strict=False)
    print_table(frame.columns, frame.rows(), style)


def _report(arguments: Namespace) -> None:
    from logitbook.reporting import report

    print(report(store=arguments.store, out=arguments.out, figures=arguments.figures))


def _print_query(query: str, arguments: Namespace, tables: Mapping[str, str]) -> None:
    from logitbook.querying import fetched

    reading = {name: value for name, value in vars(arguments).items() if name in ("encoding", "sheet")}
    # Fetched first, so that a slow reader of our output does not hold the store's lock.
    columns, rows = fetched(
        query, None, arguments.store, tables, lambda answer: (answer.columns, answer.fetchall()), **reading
    )
    print_table(columns, rows, arguments.format)


def _merge(arguments: Namespace) -> None:
    from logitbook import keeping

    print_records(keeping.merged(arguments.sources, arguments.store), arguments.format)


def _export(arguments: Namespace) -> None:
    from logitbook import keeping

    print_records(
        keeping.exported(arguments.out, arguments.views, arguments.run, arguments.format, arguments.store), "table"
    )


def _remove(arguments: Namespace) -> None:
    from logitbook import keeping

    def confirm(rows: list[dict[str, Any]]) -> bool:
        if arguments.yes or not sys.stdin.isatty():
            return bool(arguments.yes)
        listed = "".join(f"  {row['run']}, {row['model']}: {row['requests']:,} requests\n" for row in rows)
        print(f"{listed}Remove these for good? [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    print_records(keeping.removed(arguments.runs, arguments.model, arguments.store, confirm), arguments.format)


def _status(arguments: Namespace) -> None:
    from logitbook.querying import STATUS_QUERY, tidy

    tidy(arguments.store)
    _print_query(STATUS_QUERY, arguments, {})


def _studies(arguments: Namespace) -> None:
    from logitbook.listing import study_rows

    print_records(study_rows(arguments.study), arguments.format)


_COMMANDS: dict[str, Callable[[Namespace], None]] = {
    "demo": _demo,
    **dict.fromkeys(["score", "generate", "extract"], _extract),
    "train": lambda arguments: print_records(_extraction(arguments).train(arguments.out), arguments.format),
    "answer": lambda arguments: print_records(_extraction(arguments).answer(), arguments.format),
    "import": lambda arguments: print_records(_extraction(arguments).bring_in(), arguments.format),
    **dict.fromkeys(["analyze", "compare", "variance", "regress"], _analyse),
    "report": _report,
    "sql": lambda arguments: _print_query(arguments.query, arguments, dict(arguments.tables)),
    "merge": _merge,
    "export": _export,
    "remove": _remove,
    "status": _status,
    "studies": _studies,
}
