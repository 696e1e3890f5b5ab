"""`vlmkit convert`."""

import typer

from vlmkit.cli import options


def convert(
    inputs: options.Inputs,
    preset: options.PresetName = None,
    output: options.Output = options.OUTPUT,
    to: options.Formats = options.FORMATS,
    pages: options.PageRange = None,
    overrides: options.Overrides = None,
    device: options.DeviceName = None,
    password: options.Password = None,
) -> None:
    """Convert PDFs and images to Markdown, JSON and other formats."""
    chosen, settings = options.configure(preset, overrides, device=device, password=password)

    import anyio

    from vlmkit.cli.session import convert_files
    from vlmkit.jobs.worker import Worker
    from vlmkit.outputs.targets import plan_targets
    from vlmkit.pages.source import Selection

    Selection(pages)  # a mistake is refused before the model loads
    targets = plan_targets(inputs, output, options.split_formats(to))
    if not anyio.run(convert_files, Worker(chosen, settings), targets, pages):
        raise typer.Exit(1)
