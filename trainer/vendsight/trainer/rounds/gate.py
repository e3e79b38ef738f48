"""Whether a candidate may go to every cabinet. No I/O.

It must be better in the field than the incumbent, and lose next to nothing on base validation against the version that
an operator published. Measuring against that version, not the incumbent, keeps small losses from adding up.
"""

from dataclasses import asdict, dataclass

from vendsight.protos.v1.trainer_pb2 import Verdict

BASE_ALLOWANCE = 0.01
LEAST_HELD_OUT = 5
_EXACT_ALLOWANCE = 0.05  # mAP can rise while false positives make more frames wrong


@dataclass(frozen=True)
class Evidence:
    held_out_samples: int
    base_map_published: float
    base_map_candidate: float
    field_map_incumbent: float
    field_map_candidate: float
    field_exact_incumbent: float
    field_exact_candidate: float


def judge(evidence: Evidence) -> Verdict:
    e = evidence
    base = f"base mAP50-95 {e.base_map_candidate:.3f} against the published {e.base_map_published:.3f}"
    field = f"field mAP50-95 {e.field_map_candidate:.3f} against the incumbent's {e.field_map_incumbent:.3f}"
    exact = f"{e.field_exact_candidate:.0%} of field scenes exactly right against {e.field_exact_incumbent:.0%}"
    checks = [
        (e.held_out_samples >= LEAST_HELD_OUT, f"Not enough evidence: {e.held_out_samples} samples are held out"),
        (
            e.base_map_candidate >= e.base_map_published - BASE_ALLOWANCE,
            f"Lost more than {BASE_ALLOWANCE} on base validation: {base}",
        ),
        (e.field_map_candidate > e.field_map_incumbent, f"No better in the field: {field}"),
        (
            e.field_exact_candidate >= e.field_exact_incumbent - _EXACT_ALLOWANCE,
            f"Would charge wrongly more often: {exact}",
        ),
    ]
    failed = [reason for holds, reason in checks if not holds]
    reason = ". ".join(failed) if failed else f"Better: {field}, with {base}"
    return Verdict(passed=not failed, reason=f"{reason}.", scores=asdict(evidence))
