"""Sales as cabinets send them, and the feed as billing reads it."""

import runpy
import time
from collections import Counter

from support.fleet import wait_until
from support.paths import ROOT
from support.shelves import CHILLI, sample, shelf
from support.tills import RESTOCK, SALE, show, visit
from vendsight.core.channel import open_channel
from vendsight.core.credentials import Credentials
from vendsight.protos.v1 import basket_pb2, device_pb2
from vendsight.protos.v1.operator_pb2 import FollowBasketsRequest
from vendsight.protos.v1.operator_pb2_grpc import FeedServiceStub

Books = runpy.run_path(str(ROOT / "examples" / "billing.py"))["Books"]


def sale(name, marked=False, at=None):
    moment = {"seconds": int(time.time() if at is None else at)}
    line = {"name": CHILLI, "class_name": CHILLI, "taken": 1}
    basket = basket_pb2.Basket(visit_id=name, kind=SALE, lines=[line], opened_at=moment, closed_at=moment)
    if marked:
        basket.marks.add(doubt=basket_pb2.DOUBT_LOOK_ALIKE)
    return device_pb2.UploadVisitRequest(id=name, basket=basket, evidence=[{"sample": sample()}] * marked)


def feed(site, after=0):
    with open_channel(Credentials.load(site.settings.home / "operator.json")) as channel:
        return list(FeedServiceStub(channel).FollowBaskets(FollowBasketsRequest(after=after), timeout=60))


def due(entry):
    return {each.class_name: each.charge - each.refund for each in entry.due}


def alerts(site):
    return {alert.kind: alert for alert in site.listed("alerts")}


def sell(agent, order, stays="Wafo salt"):
    """Restock one pack of chilli, and sell it."""
    wait_until(lambda: agent.serving)
    if not agent.keeper.shelves:
        show(agent, shelf(None, stays))
    visit(agent, shelf(CHILLI, stays), kind=RESTOCK)
    agent.visits.open(order, SALE)
    show(agent, shelf(None, stays))
    basket = agent.visits.close(order)
    agent.keeper.wait()
    return basket


def billed(site, books):
    """Catch up, and give how many products each order has been charged."""
    for entry in feed(site, books.position):
        books.enter(entry)
    return +Counter(dict(books.db.execute("SELECT order_id, sum(count) FROM payments GROUP BY order_id")))
