"""A run's progress bar."""

import math

from tqdm.auto import tqdm

from logitbook.store.records import RunRecord


def progress_bar(run: RunRecord, is_shown: bool) -> tqdm:
    """It appears once there is work. Its total shrinks as requests turn out to be stored."""
    name = f"{run.purpose}: {run.model}" if run.purpose else run.model
    return tqdm(total=run.n_requests, desc=name, unit=" texts", disable=not is_shown, delay=math.inf)


def start(progress: tqdm) -> None:
    if not progress.disable:
        progress.delay = 0
        progress.unpause()  # Loading is no part of the rate.
        progress.refresh()
