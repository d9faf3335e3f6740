"""SyntaxGym's test suites (Gauthier et al. 2020): sentences in regions, with predictions about their surprisal."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from logitbook.extract.data.table import Row, Table
from logitbook.extract.rows import Rows
from logitbook.extract.studies.predictions import parse_prediction
from logitbook.extract.trials import Notes, Trial, Word


def is_suite(table: Table) -> bool:
    return {"items", "predictions"} <= set(table.columns)


def trials(rows: Rows, notes: Notes) -> Iterator[Trial]:
    for row in rows.table:
        try:
            yield from _suite_trials(rows, replace(row, where=rows.table.source), notes)
        except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
            cause = f"it lacks the field {error}" if isinstance(error, KeyError) else "a field has the wrong type"
            raise row.error(f"this is no SyntaxGym suite: {cause}.") from None


def _suite_trials(rows: Rows, row: Row, notes: Notes) -> Iterator[Trial]:
    meta, region_names = (json.loads(row.cells.get(part, "{}")) for part in ("meta", "region_meta"))
    if meta.get("metric", "sum") != "sum":
        raise row.error(f"regions are scored by their sum, but the suite asks for {meta['metric']!r}.")
    suite = meta.get("name") or rows.table.name
    formulas = [entry if isinstance(entry, str) else entry["formula"] for entry in json.loads(row.cells["predictions"])]
    items = json.loads(row.cells["items"])
    if not formulas or not items:
        raise row.error("the suite has no predictions or no items.")
    predictions = [parse_prediction(formula, row) for formula in formulas]
    if suite in notes.setdefault("predictions", {}):
        raise row.error(f"another suite is also named {suite!r}.")
    notes["predictions"][suite] = [prediction.tree for prediction in predictions]

    context = rows.context()
    for item in items:
        name = str(item["item_number"])
        item_row = replace(row, where=f"{row.where}, item {name}")
        conditions = {condition["condition_name"]: condition["regions"] for condition in item["conditions"]}
        for prediction in predictions:
            for region, condition in prediction.regions:
                numbers = [str(known["region_number"]) for known in conditions.get(condition, [])]
                if not numbers or region not in ("*", *numbers):
                    raise item_row.error(f"a prediction needs region {region} of {condition!r}, which the item lacks.")
        for cell in rows.cross(item_row, name, {}):
            before = context.fill(cell.row)
            requests = [
                rows.segmented(cell, before, _regions(regions, region_names), " ", condition=condition)
                for condition, regions in conditions.items()
            ]
            yield rows.trial(cell, requests, dataset=suite)


def _regions(regions: list[dict[str, Any]], names: dict[str, str]) -> list[Word]:
    numbered = [(str(region["region_number"]), region["content"].strip()) for region in regions]
    return [
        Word(text, {"region": number, "region_name": names.get(number, number)}) for number, text in numbered if text
    ]
