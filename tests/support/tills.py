"""A real agent with no server, which is shown photographs."""

from contextlib import contextmanager
from uuid import uuid4

from support.shelves import noisy, photograph
from vendsight.edge.agent import running_agent
from vendsight.edge.config import EdgeSettings
from vendsight.edge.shelf.declaration import Declaration
from vendsight.protos.v1 import basket_pb2 as pb

SALE, RESTOCK = pb.VISIT_KIND_SALE, pb.VISIT_KIND_RESTOCK


def lines(basket):
    return {line.class_name: (line.taken, line.added, line.moved) for line in basket.lines}


def doubts(message):
    return {pb.Doubt.Name(mark.doubt).removeprefix("DOUBT_") for mark in message.marks}


def show(agent, *images):
    """One for each camera."""
    for camera, image in enumerate(images):
        agent.process(photograph(noisy(image)), camera)


def visit(agent, *images, kind=SALE, **declared):
    agent.visits.open(name := uuid4().hex, kind)
    show(agent, *images)
    basket = agent.visits.close(name, Declaration(**declared))
    agent.keeper.wait()
    return basket


@contextmanager
def till(home, bundle, *images):
    """With a camera for each of the first images."""
    cameras = [{"name": f"shelf {number}", "source": "shown"} for number in range(len(images))]
    with running_agent(EdgeSettings(home=home, bundle=bundle, cameras=cameras)) as agent:
        show(agent, *images)
        yield agent
