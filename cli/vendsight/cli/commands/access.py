"""`access`: who may do what, and who did."""

from enum import Enum
from typing import Annotated

import typer

from vendsight.cli.listing import call, print_list
from vendsight.cli.options import Address, Home, Json, Output, group
from vendsight.cli.output import print_text

app = group("Console users, credentials for other machines, the signing key and the audit log.")


class UserRole(str, Enum):
    reviewer = "reviewer"
    operator = "operator"


class MachineRole(str, Enum):
    operator = "operator"
    trainer = "trainer"
    billing = "billing"


@app.command()
def invite(
    name: str,
    role: Annotated[UserRole | None, typer.Option(help="[default: the user's own; reviewer for a new one]")] = None,
    home: Home = None,
) -> None:
    """Invite a console user, or let one set a new password."""
    made = call(home, "UpdateUser", name=name, role=(role or UserRole.reviewer).value, keep_role=role is None)
    print_text(f"Within three days, {name} ({made.role}) opens this path on the console: /join/{made.invitation}")


@app.command()
def remove(name: str, home: Home = None) -> None:
    """Remove a console user."""
    call(home, "UpdateUser", name=name)
    print_text(f"Removed {name}.")


@app.command()
def issue(
    role: MachineRole,
    name: Annotated[str, typer.Argument(help="For the audit log.")],
    output: Output,
    address: Address = "",
    home: Home = None,
) -> None:
    """Write credentials for another machine into a folder, which is then its --home."""
    from vendsight.core.errors import InputError
    from vendsight.core.files import write_atomic

    if (path := output / f"{role.value}.json").exists():
        raise InputError(f"{path} exists; give a new folder")
    write_atomic(path, call(home, "IssueCredentials", role=role.value, name=name, address=address).json.encode())
    print_text(f"Wrote {path}.")


@app.command()
def revoke(name: str, home: Home = None) -> None:
    """Refuse credentials from now on. Those that the server writes are called local, and it writes new ones."""
    call(home, "RevokeCredentials", name=name)
    print_text(f"Revoked the credentials of {name}.")


@app.command("rotate-key")
def rotate_key(home: Home = None) -> None:
    """Sign releases with a new key. Devices follow by themselves."""
    call(home, "RotateSigningKey")
    print_text("Releases are now signed with a new key.")


@app.command()
def audit(home: Home = None, as_json: Json = False) -> None:
    """List who released, rolled back, labelled or revoked."""
    print_list(home, "events", ["at", "author", "action", "subject"], as_json, "Nothing has been done yet.")
