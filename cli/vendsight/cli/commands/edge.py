"""`edge`: the agent in a cabinet."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from vendsight.cli.options import Config, Json, group
from vendsight.cli.output import print_text

app = group("Run the agent in a cabinet.")
log = logging.getLogger(__name__)

EdgeHome = Annotated[Path | None, typer.Option(metavar="DIR", help="The agent's folder.  [default: ~/.vendsight/edge]")]


@app.command()
def enroll(
    token: Annotated[str, typer.Argument(help="From `vendsight fleet token`.")],
    home: EdgeHome = None,
    config: Config = None,
) -> None:
    """Join a fleet."""
    from vendsight.edge import enroll as enrolment
    from vendsight.edge.config import load_edge_settings

    reply = enrolment.enroll(token, load_edge_settings(config, home))
    print_text(f"Enrolled as {reply.name} ({reply.device_id}). Next: vendsight edge run --source CAMERA")


@app.command()
def run(
    source: Annotated[str | None, typer.Option(help="A camera, a stream's URL, a video or a folder.")] = None,
    bundle: Annotated[Path | None, typer.Option(help="A bundle to run until the first release arrives.")] = None,
    once: Annotated[bool, typer.Option("--once", help="Stop at the end of a video or folder.")] = False,
    home: EdgeHome = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Detect, upload samples and take releases. With --json, print a line for each frame."""
    from vendsight.cli.frames import print_frame
    from vendsight.edge.agent import running_agent
    from vendsight.edge.cameras.sources import agent_frames
    from vendsight.edge.config import load_edge_settings

    settings = load_edge_settings(config, home, source=source, bundle=bundle)
    if settings.source is None:
        raise typer.BadParameter("give --source, or set `source` in edge.toml")
    with suppress(KeyboardInterrupt), running_agent(settings) as agent:
        frames = agent_frames(settings.source, agent.stopping, watch=not once)
        agent.wait_for_model()
        for frame in frames:
            serving, detections = agent.process(frame)
            if as_json:
                print_frame(frame, detections, serving.detector.names, as_json, version=serving.version)
        if not once:
            log.info("The source has ended. Still uploading and taking releases; Ctrl-C stops.")
            agent.stopping.wait()
        elif not agent.flush():
            log.info("%d samples wait in the spool for the next run.", len(agent.spool))
