"""Whether a candidate may go to every cabinet. No I/O.

It must be clearly better in the field than the incumbent, or have learnt a new product, and be clearly worse in
nothing. On base validation it is measured against the version that an operator published, so that small losses cannot
add up. "Clearly" means by more than the noise between groups of held-out samples.
"""

from collections.abc import Iterator, Sequence
from statistics import NormalDist

import numpy as np

from vendsight.core.arrays import Array
from vendsight.protos.v1.trainer_pb2 import Verdict
from vendsight.trainer.rounds.evidence import Marks, Record

BASE_ALLOWANCE = 0.01
LEAST_HELD_OUT = 3
_LEAST_GROUPS = 4  # for a class, or for people's answers, to be judged alone
_LEAST_GAIN = 0.005
_DEEP_GAIN = 0.005  # a deep round changes every layer, and costs the fleet a larger update
_CLASS_LOSS = 0.15
_NEW_FOUND = 0.7


def clearly_above(higher: Array, lower: Array, sureness: float, by: float = 0) -> bool:
    """A paired, one-sided t-test, and a mean difference of more than `by`."""
    gaps = higher - lower
    if len(gaps) < 2 or gaps.mean() <= by:
        return False
    z = NormalDist().inv_cdf(sureness)
    t = z + (z**3 + z) / (4 * (len(gaps) - 1))  # Student's quantile, to first order
    return bool(gaps.mean() > t * gaps.std(ddof=1) / np.sqrt(len(gaps)))


def field_marks(record: Record) -> Marks:
    """What people labelled, where there is enough of it; else base products on the field's background."""
    return record.reviewed if len(record.reviewed.quality) >= _LEAST_GROUPS else record.filled


def judge(candidate: Record, incumbent: Record, published: Marks, held_out: int, new: Sequence[str] = ()) -> Verdict:
    """`new` are the products with new pictures that the candidate has learnt."""
    after, before = field_marks(candidate), field_marks(incumbent)
    field = f"field score {after.quality.mean():.3f} against the incumbent's {before.quality.mean():.3f}"
    faults = [*_base_faults(candidate.base, published), *_field_faults(candidate, incumbent)]
    if not new and held_out < LEAST_HELD_OUT:
        faults = [f"Not enough evidence yet: {held_out} samples are held out, and the gate needs {LEAST_HELD_OUT}"]
    elif not new and after.quality.mean() <= before.quality.mean() + _LEAST_GAIN:
        faults.append(f"No better in the field: {field}")
    elif not new and not _is_a_gain(candidate, incumbent):
        faults.append(f"Not enough evidence yet: {field} is within the noise of {held_out} held-out samples")
    base = f"base mAP50-95 {_map(candidate.base):.3f} against the published {_map(published):.3f}"
    reason = ". ".join(faults) or (f"Learnt {', '.join(new)}" if new else "Better") + f": {field}; {base}"
    scores = {
        "held_out_samples": held_out,
        "base_map_published": _map(published),
        "base_map_candidate": _map(candidate.base),
    }
    for role, marks in (("incumbent", before), ("candidate", after)):
        scores |= {f"field_map_{role}": _map(marks), f"field_score_{role}": marks.quality.mean()}
        scores |= {f"field_exact_{role}": marks.exact.mean(), f"false_positives_{role}": marks.false_positives.mean()}
    return Verdict(passed=not faults, reason=f"{reason}.", scores=scores)


def unlearnt(record: Record, pictured: Sequence[str]) -> dict[str, str]:
    """Those of the products with new pictures that the version does not know, and how it fails on each."""
    failing = {}
    for name in pictured:
        shares = record.photographed.get(name, record.reviewed.found.get(name, np.zeros(0)))
        if not len(shares):
            failing[name] = "no picture of it is held out"
        elif shares.mean() < _NEW_FOUND:
            failing[name] = f"it finds {shares.mean():.0%} of its held-out pictures"
    return failing


def deep_wins(deep: Record, head: Record) -> bool:
    """Both have passed, so neither bears a burden of proof. With few answers that would mostly keep the worse one."""
    return bool(_pooled(deep).mean() > _pooled(head).mean() + _DEEP_GAIN)


def _pooled(record: Record) -> Array:
    return np.concatenate([record.reviewed.quality, record.filled.quality])


def _is_a_gain(after: Record, before: Record) -> bool:
    """In what people labelled; or, since that is little, in all the scenes, with what people labelled no lower."""
    if clearly_above(field_marks(after).quality, field_marks(before).quality, 0.95, _LEAST_GAIN):
        return True
    now, then = after.reviewed.quality, before.reviewed.quality
    no_lower = now.sum() >= then.sum() + _LEAST_GAIN * len(then)
    return no_lower and clearly_above(_pooled(after), _pooled(before), 0.975, _LEAST_GAIN)


def _map(marks: Marks) -> float:
    return marks.evaluation.map50_95 if marks.evaluation else 0.0


def _base_faults(after: Marks, published: Marks) -> Iterator[str]:
    if _map(after) < _map(published) - BASE_ALLOWANCE:
        yield f"Lost more than {BASE_ALLOWANCE} of base mAP50-95: {_map(after):.3f} against {_map(published):.3f}"
    yield from _regressions(after, published, "on base validation")


def _field_faults(after: Record, before: Record) -> Iterator[str]:
    yield from _regressions(after.reviewed, before.reviewed, "on reviewed samples")
    yield from _regressions(after.filled, before.filled, "on the field's background")
    if clearly_above(before.witnesses, after.witnesses, 0.9, _CLASS_LOSS):
        yield "Loses or renames products that the incumbent sees confidently, on the teacher's word alone"


def _regressions(after: Marks, before: Marks, where: str) -> Iterator[str]:
    if clearly_above(after.false_positives, before.false_positives, 0.975, 0.02):
        rates = f"{after.false_positives.mean():.2f} a frame, from {before.false_positives.mean():.2f}"
        yield f"More false detections {where}: {rates}"
    if clearly_above(before.exact, after.exact, 0.975, 0.02):
        yield f"Fewer frames exactly right {where}: {after.exact.mean():.0%}, from {before.exact.mean():.0%}"
    pools = {name: [name] for name, shares in before.found.items() if len(shares) >= _LEAST_GROUPS}
    pools["the rarer classes"] = [name for name in before.found if name not in pools]
    for title, names in pools.items():
        now, then = (np.concatenate([np.zeros(0), *(marks.found[name] for name in names)]) for marks in (after, before))
        if clearly_above(then, now, 0.975, _CLASS_LOSS):
            yield f"Finds less of {title} {where}: {now.mean():.0%}, from {then.mean():.0%}"
