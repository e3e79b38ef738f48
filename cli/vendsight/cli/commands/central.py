"""The central processes, `server` and `trainer`, and `backup` and `restore`."""

import logging
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from vendsight.cli.options import Config, Home, group
from vendsight.cli.output import print_text, progress_shown

app = group()
log = logging.getLogger(__name__)

Metrics = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Serve Prometheus metrics there.")]


@app.command()
def server(
    home: Home = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="For gRPC.  [default: 127.0.0.1:7443]")
    ] = None,
    console: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Or off.  [default: 127.0.0.1:7480]")] = None,
    metrics: Metrics = None,
    config: Config = None,
) -> None:
    """Run the server and its console. It makes its keys and database on first start."""
    from vendsight.core.service import tell_systemd
    from vendsight.server.app import running_server

    settings = _settings(config, home, listen=listen, metrics=metrics, console=console and {"listen": console})
    with suppress(KeyboardInterrupt), running_server(settings) as running:
        log.info("Listening on %s, with its files in %s.", running.address, settings.home)
        if running.console and (code := running.home.users.first_invitation()):
            log.info("Set the console's first password at %s/join/%s", running.console, code)
        elif running.console:
            log.info("The console is at %s", running.console)
        tell_systemd("READY=1")
        threading.Event().wait()


@app.command()
def trainer(
    home: Home = None,
    credentials: Annotated[
        Path | None, typer.Option(metavar="FILE", help="[default: trainer.json in the folder]")
    ] = None,
    metrics: Metrics = None,
) -> None:
    """Run the teacher and rounds, for the server whose trainer.json is in the folder."""
    from vendsight.cli.failures import require
    from vendsight.cli.operator import credentials_in
    from vendsight.core.credentials import Credentials
    from vendsight.core.service import serving_metrics, tell_systemd
    from vendsight.core.settings import default_home
    from vendsight.trainer.rounds.worker import Worker

    require("trainer")
    identity = Credentials.load(credentials) if credentials else credentials_in(home, "trainer")
    worker = Worker(identity, (home or default_home()) / "trainer")
    with suppress(KeyboardInterrupt), serving_metrics(metrics, worker.figures):
        log.info("Waiting for rounds from %s.", identity.address)
        tell_systemd("READY=1")
        worker.run()


@app.command()
def backup(file: Path, home: Home = None, config: Config = None) -> None:
    """Write all that a server holds, keys included, to one file. The server may be running."""
    from vendsight.server.backup import back_up

    with progress_shown() as progress:
        back_up(_settings(config, home), file, progress)
    print_text(f"Wrote {file}. It holds the fleet's private keys: keep it safe.")


@app.command()
def restore(file: Path, home: Home = None, config: Config = None) -> None:
    """Restore a backup into a new folder or an empty database."""
    from vendsight.server import backup

    with progress_shown() as progress:
        backup.restore(_settings(config, home), file, progress)
    print_text("Restored. Start the server; its cabinets then send again what they sold after the backup.")


def _settings(config: Path | None, home: Path | None, **given: Any) -> Any:
    from vendsight.core.settings import load_home_settings
    from vendsight.server.config import ServerSettings

    return load_home_settings(ServerSettings, "server.toml", config, home, **given)
