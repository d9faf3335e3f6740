"""The report: an overview, a page for each current run, and one that compares the run's models."""

import hashlib
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
from altair.utils.schemapi import debug_mode

from logitbook.analysis.runs import Run, runs_named, stored_runs
from logitbook.reports.charts import styled
from logitbook.reports.folder import FIGURE_FORMATS, write_folder
from logitbook.reports.overview import overview_parts
from logitbook.reports.parts import Figure, Finding, Findings, Link, Page
from logitbook.reports.rendering import slug
from logitbook.reports.run_page import run_parts
from logitbook.reports.studies import PAGES
from logitbook.reports.subject import Subject
from logitbook.reports.versus_page import rivals, versus_parts
from logitbook.store import InputError, Store
from logitbook.store.errors import require_known

log = logging.getLogger(__name__)

# What a run's own data may cause. A store that cannot be read, or an interruption, ends the whole report.
_FAULTS = (InputError, ArithmeticError, LookupError, TypeError, ValueError, duckdb.DataError, pl.exceptions.PolarsError)
_FINDINGS_IN_OVERVIEW = 4
_HOME = Link("Overview", "index.html")


def write_report(store: Store, folder: Path, figure_formats: Sequence[str] = ()) -> Path:
    require_known("figure format", figure_formats, FIGURE_FORMATS)
    with store.read() as connection, debug_mode(False):  # Altair would check each object as it is made.
        pages = list(_pages(connection))
    write_folder(folder, pages, figure_formats)
    return folder / _HOME.page


def charts_of(store: Store, name: str) -> dict[str, Any]:
    with store.read() as connection, debug_mode(False):
        run, *others = runs_named(connection, name)
        if others:
            raise InputError(f"Name one of the study's runs: {', '.join(one.name for one in [run, *others])}.")
        parts = [part for page in _run_pages(run) for part in page.parts]
        return {slug(part.title): styled(part.chart) for part in parts if isinstance(part, Figure)}


def _pages(connection: duckdb.DuckDBPyConnection) -> Iterator[Page]:
    summaries, files = [], {}
    for run in stored_runs(connection):
        if run.superseded:
            continue
        try:
            own, *versus = pages = list(_run_pages(run))
        except _FAULTS as error:  # One run that cannot be analysed does not cost the others their pages.
            reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            log.warning("%s has no page. %s", run.name, reason)
            summaries.append(Findings(run.name, [Finding("No page.", reason)]))
            continue
        yield from pages
        [main] = (part.abridged(_FINDINGS_IN_OVERVIEW) for part in own.parts if isinstance(part, Findings))
        leads = [finding._replace(details=()) for finding in main.findings]
        links = [Link("Figures, tables and examples", own.file), *(Link(page.subtitle, page.file) for page in versus)]
        summaries.append(Findings(f"{run.name}: {own.subtitle}", leads, links, main.n_left_out))
        files[run.name] = own.file
    yield Page(_HOME.page, "logitbook report", "", list(overview_parts(connection, summaries, files)))


def _run_pages(run: Run) -> Iterator[Page]:
    subject = Subject(run)
    study, name = PAGES[run.study], _file_name(run.name)
    own, versus = Link(study.title, f"run-{name}.html"), Link("Model against model", f"versus-{name}.html")
    has_rivals = bool(rivals(subject, study))
    parts = list(run_parts(subject, study, Findings("Findings", study.findings_of(subject)).abridged()))
    yield Page(own.page, run.name, own.text, parts, [_HOME, versus] if has_rivals else [_HOME])
    if has_rivals:
        yield Page(versus.page, run.name, versus.text, list(versus_parts(subject, study)), [_HOME, own])


def _file_name(run: str) -> str:
    """Distinct for distinct runs, also where file names ignore case."""
    if re.fullmatch(r"[a-z0-9_-]{1,60}", run):
        return run
    return f"{slug(run)}.{hashlib.sha256(run.encode()).hexdigest()[:8]}"
