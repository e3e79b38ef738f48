"""`fleet`: the devices."""

import logging
from typing import Annotated, Any

import typer

from vendsight.cli.listing import call, print_list, warn_of
from vendsight.cli.options import Address, Home, Json, group
from vendsight.cli.output import print_json, print_records, print_text

app = group("Enrol, list, group, pin and revoke devices.")
log = logging.getLogger(__name__)

Device = Annotated[str, typer.Argument(help="Its name or id.")]
Pin = Annotated[int | None, typer.Option(min=0, max=2**31, metavar="VERSION", help="Hold it on a version; 0 lets go.")]


@app.command()
def token(
    name: Annotated[str, typer.Option(help="What to call the device.")] = "",
    hours: Annotated[float, typer.Option(min=0.0001, help="How long the token lasts.")] = 24,
    address: Address = "",
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Make a token that enrols one device."""
    from vendsight.cli.records import as_record
    from vendsight.core.channel import is_loopback

    reply = call(home, "CreateToken", name=name, lifetime_seconds=hours * 3600, address=address)
    if is_loopback(reply.address):
        log.info("This token works on this machine only. For cabinets, run the server with --listen 0.0.0.0:7443.")
    if as_json:
        print_json(as_record(reply))
    else:
        print_text(reply.token)


@app.command("list")
def list_devices(home: Home = None, as_json: Json = False) -> None:
    """List devices, with what each last reported."""

    def flattened(record: dict[str, Any]) -> dict[str, Any]:
        status = record["status"]
        faulty = [camera for camera in status["cameras"] if camera["fault"] and not camera["starting"]]
        faults = [status["disk"], *(f"{camera['name']}: {camera['fault']}" for camera in faulty)]
        too_old = ["its agent is too old for the fleet's version"] * (
            status["version"] > 0 and not record["desired_version"]
        )
        return status | {"trouble": "; ".join(filter(None, [status["error"], status["fallback"], *faults, *too_old]))}

    columns = ["name", "id", "group", "online", "version", "backend", "frame_ms", "samples", "revoked", "trouble"]
    print_list(home, "devices", columns, as_json, "No devices yet. `vendsight fleet token` invites one.", flattened)


@app.command()
def stock(
    device: Annotated[str, typer.Argument(help="One device; all if not given.")] = "",
    home: Home = None,
    as_json: Json = False,
) -> None:
    """List what each cabinet last saw on its shelves."""
    from vendsight.cli.operator import connected
    from vendsight.core.errors import NotFoundError

    with connected(home) as operator:
        chosen = [item for item in operator.each("devices") if device in ("", item.id, item.name) and not item.revoked]
    if device and not chosen:
        raise NotFoundError(f"no device has the id or name {device!r}")
    records = [
        {"device": d.name, "name": s.name, "sku": s.sku, "count": s.count} for d in chosen for s in d.status.stock
    ]
    print_records(records, ["device", "name", "sku", "count"], as_json, "No stock has been seen.")


@app.command("set")
def place(
    device: Device,
    group: Annotated[str | None, typer.Option(help='"" for none.')] = None,
    pin: Pin = None,
    home: Home = None,
) -> None:
    """Put a device in a group, or pin it to a version."""
    call(home, "UpdateDevice", device=device, group=group, pinned_version=pin)
    print_text(f"Changed {device}.")
    warn_of(home, "pin")


@app.command("group")
def change_group(
    name: str,
    sells: Annotated[list[str] | None, typer.Option(metavar="PRODUCT", help="Its assortment; repeat it.")] = None,
    sells_all: Annotated[bool, typer.Option("--sells-all", help="Drop its assortment.")] = False,
    pin: Pin = None,
    home: Home = None,
) -> None:
    """Set a group's assortment, or pin it to a version."""
    call(home, "UpdateGroup", name=name, assortment=sells, set_assortment=bool(sells) or sells_all, pinned_version=pin)
    print_text(f"Changed the group {name}.")
    warn_of(home, "pin")


@app.command()
def groups(home: Home = None, as_json: Json = False) -> None:
    """List groups."""
    print_list(home, "groups", ["name", "pinned_version", "assortment"], as_json, "No groups.")


@app.command()
def revoke(device: Device, home: Home = None) -> None:
    """Refuse a device, or an unused token of that name, from now on. Its samples and visits stay."""
    call(home, "RevokeDevice", device=device)
    print_text(f"Revoked {device}.")


@app.command()
def alerts(home: Home = None, as_json: Json = False) -> None:
    """List what needs a person now."""
    print_list(home, "alerts", ["kind", "dismiss", "text"], as_json, "Nothing needs a person.", _dismissible)


@app.command()
def dismiss(number: Annotated[int, typer.Argument(min=1, max=2**62)], home: Home = None) -> None:
    """End an alert about something that happened once, by the number that `fleet alerts` shows."""
    call(home, "DismissAlert", number=number)
    print_text(f"Dismissed alert {number}.")


def _dismissible(record: dict[str, Any]) -> dict[str, Any]:
    return {"dismiss": record["number"] or None}
