"""Decoding a page in a helper, so that a crash or a hang in PDFium loses nothing that was read."""

from dataclasses import replace

from vlmkit.errors import PasswordError, VlmkitError
from vlmkit.jobs.helpers import PAGE_SECONDS, HelperPool
from vlmkit.outputs.documents import decode_page
from vlmkit.outputs.results import PageResult
from vlmkit.pages.source import Source
from vlmkit.preset import Preset


async def decode(
    helpers: HelperPool, page: PageResult, source: Source, preset: Preset
) -> PageResult:
    try:
        return await helpers.run(decode_page, page, source, preset, seconds=PAGE_SECONDS)
    except PasswordError:
        raise
    except VlmkitError as error:
        problem = f"its text was not checked and its pictures not cropped: {error}"
        page = replace(page, status="partial", warnings=(problem, *page.warnings))
        return await helpers.run(decode_page, page, source, preset)
