"""The two central processes: `server` and `trainer`."""

import logging
import threading
from contextlib import suppress
from typing import Annotated

import typer

from vendsight.cli.options import Config, Home, group

app = group()
log = logging.getLogger(__name__)


@app.command()
def server(
    home: Home = None,
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="[default: 127.0.0.1:7443]")] = None,
    config: Config = None,
) -> None:
    """Run the server. It makes its keys and database on first start, and reads server.toml in its folder."""
    from vendsight.core.settings import load_home_settings
    from vendsight.server.app import running_server
    from vendsight.server.config import ServerSettings

    settings = load_home_settings(ServerSettings, "server.toml", config, home, listen=listen)
    with suppress(KeyboardInterrupt), running_server(settings) as address:
        log.info("Listening on %s, with everything kept in %s.", address, settings.home)
        threading.Event().wait()


@app.command()
def trainer(home: Home = None) -> None:
    """Run rounds for the server whose trainer.json is in the folder."""
    import vendsight.trainer.rounds.tuning  # noqa: F401  a missing extra should show now, not in the first round
    from vendsight.cli.operator import credentials_in
    from vendsight.core.settings import default_home
    from vendsight.trainer.rounds.worker import Worker

    credentials = credentials_in(home, "trainer")
    log.info("Waiting for rounds from %s.", credentials.address)
    with suppress(KeyboardInterrupt):
        Worker(credentials, (home or default_home()) / "trainer").run()
