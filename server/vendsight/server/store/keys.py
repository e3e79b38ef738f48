"""The fleet's keys, kept in the database so that every replica and every backup has them, and issued credentials."""

import secrets

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import Connection, delete, insert, select

from vendsight.core.credentials import Credentials
from vendsight.core.errors import InputError, NotFoundError, TrustError
from vendsight.core.releases import endorse
from vendsight.protos.v1.device_pb2 import Endorsement
from vendsight.server.authority import Authority, Identity, Role
from vendsight.server.store.database import Database
from vendsight.server.store.events import record
from vendsight.server.store.facts import announce, read_fact, write_fact
from vendsight.server.store.schema import credentials
from vendsight.server.store.text import one_line

LOCAL = "local"  # the name in the credentials that a server writes into its own folder
_ISSUED = (Role.OPERATOR, Role.TRAINER, Role.BILLING)


class Keys:
    def __init__(self, database: Database) -> None:
        self._database = database
        with database.write() as connection:
            if not (stored := read_fact(connection, "authority")):
                write_fact(connection, "authority", stored := Authority.new_keys())
                write_fact(
                    connection, "signing", {"key": Ed25519PrivateKey.generate().private_bytes_raw().hex(), "chain": []}
                )
        self.authority = Authority(stored)

    def rotate_signing_key(self, author: str) -> None:
        """The old key vouches for the new one, and is then forgotten."""
        with self._database.write() as connection:
            (old, chain), new = signing_key(connection), Ed25519PrivateKey.generate()
            links = [link.SerializeToString().hex() for link in (*chain, endorse(new, old))]
            write_fact(connection, "signing", {"key": new.private_bytes_raw().hex(), "chain": links})
            record(connection, author, "rotated", "the signing key")
            announce(connection)

    def issue(self, role: str, name: str, address: str, author: str) -> Credentials:
        if role not in [item.value for item in _ISSUED]:
            raise InputError(f"the role must be one of {', '.join(item.value for item in _ISSUED)}")
        if (name := one_line(name, "a name")) == LOCAL or ":" in name or len(name.encode()) > 32:
            raise InputError(f"a name has at most 32 bytes and no colon, and is not {LOCAL!r}")
        identity = Identity(Role(role), name, secrets.randbits(31))
        with self._database.write() as connection:
            connection.execute(delete(credentials).where(credentials.c.name == name))
            connection.execute(insert(credentials).values(name=name, role=role, generation=identity.generation))
            record(connection, author, "issued", f"{role} credentials to {name}")
        return self.authority.issue(identity, address)

    def revoke(self, name: str, author: str) -> None:
        with self._database.write() as connection:
            if name == LOCAL:
                write_fact(connection, LOCAL, {"generation": 1 + secrets.randbits(30)})
            elif not connection.execute(delete(credentials).where(credentials.c.name == name)).rowcount:
                raise NotFoundError(f"no credentials were issued to {name!r}")
            record(connection, author, "revoked", f"the credentials of {name}")

    def local_generation(self) -> int:
        with self._database.read() as connection:
            return read_fact(connection, LOCAL).get("generation", 0)

    def check_admitted(self, identity: Identity) -> None:
        if identity.role is Role.TOKEN:
            return
        if identity.id == LOCAL:
            current = self.local_generation()
        else:
            with self._database.read() as connection:
                current = connection.scalar(select(credentials.c.generation).filter_by(name=identity.id))
        if identity.generation != current:
            raise TrustError("these credentials have been revoked or replaced")


def signing_key(connection: Connection) -> tuple[Ed25519PrivateKey, list[Endorsement]]:
    stored = read_fact(connection, "signing")
    chain = [Endorsement.FromString(bytes.fromhex(link)) for link in stored["chain"]]
    return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(stored["key"])), chain
