"""What a rollout does next. No I/O.

Canaries run the newcomer beside the incumbent; then they and ever more devices serve it. Harm on any of them ends it.
Only devices that are online are chosen or waited for, and no stage passes until one of them has vouched for it.
A canary vouches only once it has compared a scene.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from vendsight.protos.v1.device_pb2 import Comparison, DeviceStatus
from vendsight.server.config import RolloutSettings

_LEAST_COUNT = 4  # detections, before a share of them means anything
_LOST_OVERALL, _LOST_OF_A_CLASS = 0.3, 0.7
_COLLAPSE, _SURGE = 0.4, 2.5
_LEAST_SLOWER_MS = 20  # less goes unnoticed at the door, and may only be the lack of an INT8 form


@dataclass(frozen=True)
class Member:
    """A device that follows the fleet's version: enrolled, not pinned, and able to run the newcomer."""

    id: str
    name: str
    online: bool
    status: DeviceStatus
    waited: float | None = None  # seconds since it was chosen or its stage began; None if it is not in the rollout


@dataclass(frozen=True)
class Step:
    harm: str = ""
    recruit: list[str] = field(default_factory=list)
    advance: bool = False
    finish: bool = False


def next_step(
    version: int, stage: int, stage_seconds: float, members: Sequence[Member], rules: RolloutSettings
) -> Step:
    if harm := find_harm(version, [member for member in members if member.waited is not None], rules):
        return Step(harm=harm)
    if not members:
        return Step(finish=True)
    shares = [rules.canary, rules.canary, *rules.stages]
    online = [member for member in members if member.online]
    vouched = [member for member in members if member.waited is not None and _has_vouched(member, version, stage)]
    pending = [m for m in online if m.waited is not None and m not in vouched and m.waited < rules.patience_seconds]
    # Those with cameras at work first, since they have scenes to compare.
    spare = sorted((m for m in online if m.waited is None), key=lambda m: (not m.status.frames, m.id))
    lacking = math.ceil(shares[min(stage, len(shares) - 1)] * len(online)) - len(vouched) - len(pending)
    if lacking > 0 and spare:
        return Step(recruit=[member.id for member in spare[:lacking]])
    if pending or not vouched:
        return Step()
    ample = stage == 0 and sum(member.status.comparison.scenes for member in vouched) >= rules.enough_scenes
    if stage_seconds < rules.soak_seconds and not ample:
        return Step()
    return Step(advance=True) if spare and stage + 1 < len(shares) else Step(finish=True)


def find_harm(version: int, chosen: Sequence[Member], rules: RolloutSettings) -> str:
    for member in chosen:
        if member.status.failed_version == version:
            return f"It failed on {member.name}: {member.status.error}"
    reports = [member.status.comparison for member in chosen if member.status.comparison.version == version]
    return _harm_in([report for report in reports if report.scenes], rules)


def _has_vouched(member: Member, version: int, stage: int) -> bool:
    comparison = member.status.comparison
    return member.status.version == version if stage else comparison.version == version and comparison.scenes > 0


def _harm_in(reports: Sequence[Comparison], rules: RolloutSettings) -> str:
    confident, lost = (
        sum((Counter(getattr(report, key)) for report in reports), Counter[str]()) for key in ("confident", "lost")
    )
    before, after = (
        sum(getattr(report, f"{role}_detections") for report in reports) for role in ("incumbent", "newcomer")
    )
    if before >= _LEAST_COUNT and after < _COLLAPSE * before:
        return f"Detections collapsed from {before} to {after} on the same scenes"
    # A version that sees real things to which the incumbent is blind has learnt.
    if before and after > _SURGE * max(before, sum(report.real for report in reports)) + _LEAST_COUNT:
        return f"Detections surged from {before} to {after} on the same scenes"
    net = lost.total() - sum(report.gained for report in reports)
    if net >= _LEAST_COUNT and net > _LOST_OVERALL * confident.total():
        return f"It loses or renames {lost.total()} of {confident.total()} known products that the incumbent finds"
    for name, count in lost.most_common():
        if count >= _LEAST_COUNT and count > _LOST_OF_A_CLASS * confident[name]:
            return f"It loses or renames {name} in {count} of the {confident[name]} places where it is known to be"
    slower = [
        r
        for r in reports
        if r.newcomer_ms > max(rules.max_slowdown * r.incumbent_ms, r.incumbent_ms + _LEAST_SLOWER_MS)
    ]
    if 2 * len(slower) > len(reports):
        return f"Frames are slower: {slower[0].newcomer_ms:.0f} ms against {slower[0].incumbent_ms:.0f}"
    return ""
