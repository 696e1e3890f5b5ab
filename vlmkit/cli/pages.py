"""`vlmkit explain` and `vlmkit decode`, which work on pages without running a model."""

import json
from pathlib import Path
from typing import Annotated

import typer

from vlmkit.cli import options
from vlmkit.errors import InputError, SetupError, naming


def explain(
    inputs: options.Inputs,
    preset: options.PresetName = None,
    pages: options.PageRange = None,
    overrides: options.Overrides = None,
    password: options.Password = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print an entry for each page.")] = False,
) -> None:
    """Show each page's scale, image size and tiles. No weights are loaded."""
    chosen, settings = options.configure(preset, overrides, password=password)

    from vlmkit.cli.terminal import describe_runs, log, plain
    from vlmkit.models.library import Library, Model
    from vlmkit.outputs.results import PagePlan
    from vlmkit.outputs.targets import find_inputs
    from vlmkit.pages.source import Selection, Source

    selection, files = Selection(pages), find_inputs(inputs)
    family = Model(chosen, Library(settings.cache_dir)).family
    entries, failed = [], False
    for file in files:
        source = Source(str(file), file, settings.password)
        try:
            with source.open() as opened:
                sizes = {n: opened.plan(n, chosen.sizing) for n in source.page_numbers(selection)}
        except InputError as error:
            log.error("%s: %s", file, error)
            failed = True
            continue
        plans = [
            PagePlan(source.name, n, g, family.tile_count(g.image_size)) for n, g in sizes.items()
        ]
        entries += [plan.report() for plan in plans]
        for line, _ in [] if as_json else describe_runs(plans):
            print(plain(line))
    if as_json:
        print(json.dumps(entries, indent=2))
    raise typer.Exit(failed)


def decode(
    raw: Annotated[Path, typer.Argument(metavar="RAW", help="One page's markup, from --to raw.")],
    source: Annotated[Path, typer.Option(metavar="INPUT", help="The file that it was read from.")],
    page_no: Annotated[int, typer.Option("--pages", min=1, help="The page that it shows.")] = 1,
    preset: Annotated[
        str | None,
        typer.Option(
            "--preset", "-p", metavar="PRESET", help="The one that wrote it. [default: by markup]"
        ),
    ] = None,
    overrides: options.Overrides = None,
    output: options.Output = options.OUTPUT,
    to: options.Formats = options.FORMATS,
    password: options.Password = None,
) -> None:
    """Turn one page's stored markup into outputs, without the model."""
    try:
        markup = raw.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise SetupError(f"cannot read {raw} as UTF-8 text: {error}") from error
    # The default preset is no guide to markup that another preset wrote.
    if preset is None and "<doclang" not in markup and "<location " not in markup:
        preset = "granite-docling"
    chosen, settings = options.configure(preset, overrides, password=password)

    from vlmkit.cli.summary import show_pages
    from vlmkit.jobs.tasks import write
    from vlmkit.outputs.documents import decode_page
    from vlmkit.outputs.results import PageResult, Run
    from vlmkit.outputs.targets import Target
    from vlmkit.pages.source import Selection, Source

    target = Target(output / source.stem, options.split_formats(to))
    shown = Source(str(source), source, settings.password)
    with naming(source):
        shown.page_numbers(Selection([page_no]))
        with shown.open() as opened:
            geometry = opened.render(page_no, chosen.sizing).turned(chosen.turn).geometry
        page = decode_page(PageResult(shown.name, page_no, geometry, raw=markup), shown, chosen)
        write(Run(chosen), [page], shown, target)
    show_pages([page], target)
    raise typer.Exit(not page.succeeded)
