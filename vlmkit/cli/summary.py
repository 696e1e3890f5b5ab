"""Telling the user how one document came out."""

import logging

from vlmkit.cli.terminal import describe_runs, log, plain
from vlmkit.outputs.results import PageResult
from vlmkit.outputs.targets import Target


def show_pages(pages: list[PageResult], target: Target) -> None:
    for line, page in describe_runs(page for page in pages if page.geometry):
        log.log(logging.WARNING if page.is_reduced else logging.INFO, "%s", line)
    for done in pages:
        status = "" if done.succeeded else f" is {done.status}"
        if done.warnings:
            log.warning(
                "%s, page %d%s: %s", done.source, done.page_no, status, "; ".join(done.warnings)
            )
    for path in target.main_files():
        print(plain(path), flush=True)
