"""Billing in its smallest form: follow the feed, and charge or refund each product exactly once.

Run it with billing credentials:  python examples/billing.py billing.json books.db
"""

import sqlite3
import sys
import time
from collections import Counter
from pathlib import Path

import grpc

from vendsight.core.channel import is_transient, open_channel
from vendsight.core.credentials import Credentials
from vendsight.protos.v1.operator_pb2 import FollowBasketsRequest, FollowBasketsResponse
from vendsight.protos.v1.operator_pb2_grpc import FeedServiceStub

SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (position INTEGER PRIMARY KEY, visit TEXT);
CREATE TABLE IF NOT EXISTS payments (
    position INTEGER, visit TEXT, order_id TEXT, product TEXT, sku TEXT, count INTEGER
);
CREATE INDEX IF NOT EXISTS entries_by_visit ON entries (visit);
CREATE INDEX IF NOT EXISTS payments_by_visit ON payments (visit);
"""


class Books:
    def __init__(self, path: Path) -> None:
        self.db = sqlite3.connect(path, check_same_thread=False)
        self.db.executescript(SCHEMA)

    @property
    def position(self) -> int:
        return self.db.execute("SELECT coalesce(max(position), 0) FROM entries").fetchone()[0]

    def enter(self, entry: FollowBasketsResponse) -> dict[str, int]:
        """Gives what is to be charged of each product, or refunded if below 0."""
        visit = entry.visit
        with self.db:  # the payments and the position together, so that a crash neither skips nor repeats
            is_known = self.db.execute("SELECT 1 FROM entries WHERE visit = ?", [visit.id]).fetchone()
            self.db.execute("INSERT INTO entries VALUES (?, ?)", [entry.position, visit.id])
            if is_known and visit.revision == 0:  # the cabinet has sent it again to a restored server
                return {}
            # The basket is the whole truth, whatever a restore has made the server forget.
            owed, skus = Counter[str](), {}
            for product, sku, count in self.db.execute(
                "SELECT product, sku, count FROM payments WHERE visit = ?", [visit.id]
            ):
                owed[product] -= count
                skus[product] = sku
            for line in visit.basket.lines if visit.basket.charge else ():
                owed[line.class_name] += line.taken
                skus.setdefault(line.class_name, line.sku)
            due = {product: count for product, count in owed.items() if count}
            for product, count in due.items():
                row = entry.position, visit.id, visit.basket.visit_id, product, skus[product], count
                self.db.execute("INSERT INTO payments VALUES (?, ?, ?, ?, ?, ?)", row)
        return due


def follow(credentials: Path, books: Books) -> None:
    while True:
        try:
            with open_channel(Credentials.load(credentials)) as channel:
                request = FollowBasketsRequest(after=books.position, follow=True)
                for entry in FeedServiceStub(channel).FollowBaskets(request):
                    for product, count in books.enter(entry).items():
                        verb = "Charge" if count > 0 else "Refund"
                        print(f"{verb} {abs(count)} x {product} for {entry.visit.basket.visit_id}", flush=True)
        except grpc.RpcError as error:
            if not is_transient(error):
                raise
        time.sleep(1)


if __name__ == "__main__":
    follow(Path(sys.argv[1]), Books(Path(sys.argv[2])))
