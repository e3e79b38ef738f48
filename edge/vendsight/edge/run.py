"""`edge run`: the agent as a service."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

from vendsight.core.errors import InputError
from vendsight.core.service import Figure, serving_metrics, tell_systemd
from vendsight.edge.agent import Agent, running_agent
from vendsight.edge.api import serving_api
from vendsight.edge.config import EdgeSettings

log = logging.getLogger(__name__)


def run_agent(settings: EdgeSettings, once: bool, listener: Callable[..., None] | None = None) -> None:
    if not settings.cameras:
        raise InputError(f"give --source, or set `source` or [[cameras]] in {settings.home / 'edge.toml'}")
    with ExitStack() as stack:
        agent = stack.enter_context(running_agent(settings))
        if listener:
            agent.watch.seen.follow(partial(listener, agent))
        if settings.api != "off" and not once:
            stack.enter_context(serving_api(agent, settings.api_address))
            log.info("The local API is at %s.", settings.api_address)
        stack.enter_context(serving_metrics(settings.metrics, partial(_figures, agent)))
        tell_systemd("READY=1")
        agent.run_cameras(once)
        if not agent.flush():
            log.info("%d samples wait in the spool for the next run.", len(agent.spool))


def _figures(agent: Agent) -> Iterator[Figure]:
    status = agent.status()
    yield Figure("agent_version", "The model version being served.", status.version, {"backend": status.backend})
    yield Figure(
        "agent_connected", "Whether the server is reached.", bool(agent.uplink and agent.uplink.link.connected)
    )
    yield Figure("agent_frame_seconds", "Time to detect one frame.", status.frame_ms / 1000)
    yield Figure("agent_spooled_samples", "Samples that wait to be sent.", status.spooled_samples)
    yield Figure("agent_unsent_visits", "Visits that wait to be sent.", status.unsent_visits)
    yield Figure("agent_disk_works", "Whether the disk has room for sales.", not status.disk)
    for camera in status.cameras:
        yield Figure("agent_frames_total", "Frames read.", camera.frames, {"camera": camera.name})
        yield Figure(
            "agent_camera_works", "Whether the camera can be believed.", not camera.fault, {"camera": camera.name}
        )
