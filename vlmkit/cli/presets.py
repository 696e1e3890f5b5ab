"""`vlmkit preset`."""

from typing import Annotated

import typer

from vlmkit.cli import options
from vlmkit.errors import SetupError

app = typer.Typer(help="List and inspect presets.", no_args_is_help=True)


@app.command("list")
def list_presets() -> None:
    """List the presets that can be used by name."""
    from vlmkit.catalog import BUILT_IN, DEFAULT_PRESET, Catalog
    from vlmkit.cli.terminal import print_table

    catalog = Catalog()
    rows = [("NAME", "DESCRIPTION", "FILE")]
    for name, file in catalog.files().items():
        try:
            description = catalog.resolve(name, {})[0].description
        except SetupError:
            description = f"invalid: see `vlmkit preset show {name}`"
        place = "built in" if file.parent == BUILT_IN else str(file)
        rows.append((name, description + " (default)" * (name == DEFAULT_PRESET), place))
    print_table(rows)


@app.command()
def show(
    name: Annotated[str, typer.Argument(help="A preset's name or path.")],
    overrides: options.Overrides = None,
) -> None:
    """Print a preset as TOML, with where each value came from."""
    import tomli_w

    from vlmkit.catalog import Catalog, parse_overrides
    from vlmkit.cli.terminal import plain

    preset, origins = Catalog().resolve(name, parse_overrides(overrides or []))
    for key, value in preset.model_dump(exclude={"name"}).items():
        toml = tomli_w.dumps({key: "none" if value is None else value})
        line = "".join(part.strip() for part in toml.split("\n"))
        print(plain(f"{line:<52} # {origins.get(key, 'default')}"))
