"""`fleet`: the devices."""

import logging
from typing import Annotated

import typer

from vendsight.cli.options import Home, Json, group
from vendsight.cli.output import print_json, print_records, print_text

app = group("Enrol, list and revoke devices.")
log = logging.getLogger(__name__)


@app.command()
def token(
    name: Annotated[str, typer.Option(help="What to call the device.")] = "",
    hours: Annotated[float, typer.Option(min=0.001, help="How long the token lasts.")] = 24,
    address: Annotated[str, typer.Option(metavar="HOST:PORT", help="The server, as the device reaches it.")] = "",
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Make a token that enrols one device."""
    from vendsight.cli.operator import as_record, connected
    from vendsight.core.channel import is_loopback

    with connected(home) as operator:
        reply = operator.call("CreateToken", name=name, lifetime_seconds=hours * 3600, address=address)
    if is_loopback(reply.address):
        log.info("This token works on this machine only. For cabinets, run the server with --listen 0.0.0.0:7443.")
    if as_json:
        print_json(as_record(reply))
    else:
        print_text(reply.token)


@app.command("list")
def list_devices(home: Home = None, as_json: Json = False) -> None:
    """List devices, with what each last reported."""
    from vendsight.cli.operator import as_record, connected

    with connected(home) as operator:
        records = [as_record(device) for device in operator.each("devices")]
    records = [record | record.pop("status") for record in sorted(records, key=lambda record: record["name"])]
    columns = ["name", "id", "version", "backend", "last_seen", "samples", "spooled_samples", "revoked", "error"]
    print_records(records, columns, as_json, "No devices yet. `vendsight fleet token` invites one.")


@app.command()
def revoke(device: Annotated[str, typer.Argument(help="Its name or id.")], home: Home = None) -> None:
    """Refuse a device from now on. Its samples stay."""
    from vendsight.cli.operator import connected

    with connected(home) as operator:
        operator.call("RevokeDevice", device=device)
    print_text(f"Revoked {device}.")
