"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

_DATA = "A YOLO data.yaml, a COCO file or a dataset's folder."

Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
BundleArgument = Annotated[Path, typer.Argument(metavar="BUNDLE", help="A model folder from `export` or `train`.")]
DataArgument = Annotated[Path, typer.Argument(metavar="DATA", help=_DATA)]
DataOption = Annotated[Path, typer.Option("--data", metavar="DATA", help=_DATA)]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where to write.")]
Split = Annotated[str | None, typer.Option(help="train, val or test.  [default: val]")]
Seed = Annotated[int, typer.Option(min=0, max=2**31)]
Address = Annotated[str, typer.Option(metavar="HOST:PORT", help="The server, as that machine reaches it.")]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of settings.")]
Home = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The server's folder.  [default: $VENDSIGHT_HOME or ~/.vendsight]")
]


def group(description: str | None = None) -> typer.Typer:
    # Plain help: loading rich would double the time that `--help` takes.
    return typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
