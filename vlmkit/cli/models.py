"""`vlmkit model`."""

from pathlib import Path
from typing import Annotated

import typer

from vlmkit.cli import options
from vlmkit.errors import SetupError

app = typer.Typer(help="Export models, and manage the cache of exports.", no_args_is_help=True)


@app.command()
def export(
    preset: Annotated[str, typer.Argument(help="A preset's name or path.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Also copy it here, for use offline."),
    ] = None,
    overrides: options.Overrides = None,
    device: options.DeviceName = None,
) -> None:
    """Download a preset's model and build its ONNX graphs."""
    chosen, settings = options.configure(preset, overrides, device=device)

    from vlmkit.cli.terminal import plain
    from vlmkit.engine.device import choose_device
    from vlmkit.models.library import Library, Model

    model = Model(chosen, Library(settings.cache_dir))
    # A stated precision may be meant for another machine.
    exported = model.export(model.precision or choose_device(settings, None).precision)
    print(plain((exported.copy_to(output.absolute()) if output else exported).folder))


@app.command("list")
def list_models() -> None:
    """List the exports in the cache."""
    from vlmkit.cli.terminal import print_table
    from vlmkit.models.library import Library
    from vlmkit.settings import load_settings

    rows: list[tuple[object, ...]] = [("MODEL", "REVISION", "PRECISION", "SIZE", "FOLDER")]
    for cached in Library(load_settings().cache_dir).exports():
        known, size = cached.manifest, f"{cached.size / 1e6:.0f} MB"
        rows.append((known.model, known.revision[:12], known.precision, size, cached.folder))
    print_table(rows)


@app.command()
def remove(
    model: Annotated[
        str | None, typer.Argument(help="A preset, or a model or folder from `model list`.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Empty the cache.")] = False,
) -> None:
    """Delete a model's exports from the cache. Its next use fetches the latest revision."""
    from vlmkit.catalog import Catalog
    from vlmkit.cli.terminal import plain
    from vlmkit.models.library import Library
    from vlmkit.settings import load_settings

    if bool(model) == everything:
        raise SetupError("name one model, or pass --all")
    names, catalog = {model}, Catalog()
    if model and (model in catalog.files() or model.endswith(".toml")):
        names.add(catalog.resolve(model, {})[0].model_path)
    library = Library(load_settings().cache_dir)
    chosen = [
        cached
        for cached in library.exports()
        if everything or names & {cached.manifest.model, str(cached.folder), cached.folder.name}
    ]
    if model and not chosen:
        raise SetupError(f"the cache holds no export of {model}. See `vlmkit model list`.")
    for cached in chosen:
        library.remove(cached)
        print(plain(f"removed {cached.folder}"))
