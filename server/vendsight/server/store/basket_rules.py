"""What a basket owes, whether two say the same, and whether its times can be true. No I/O."""

from collections import Counter
from collections.abc import Iterable

from vendsight.protos.v1.basket_pb2 import Basket, Line
from vendsight.protos.v1.device_pb2 import UploadVisitRequest
from vendsight.protos.v1.operator_pb2 import Due

CLOCK_TOLERANCE = 600  # seconds; an upload may itself be two minutes on its way
_EARLIEST = 1_704_067_200  # 2024, before any cabinet ran
_LONGEST_VISIT = 30 * 86400


def due_between(earlier: Basket, later: Basket) -> list[Due]:
    """Refunds first. Each names the product as it was charged, since its SKU may have changed since."""
    before, after = (_counts(basket.lines, "taken") if basket.charge else Counter() for basket in (earlier, later))
    refunds = [_due(earlier, key, refund=count) for key, count in (before - after).items()]
    return refunds + [_due(later, key, charge=count) for key, count in (after - before).items()]


def say_the_same(first: Iterable[Line], second: Iterable[Line]) -> bool:
    first, second = list(first), list(second)
    return all(_counts(first, field) == _counts(second, field) for field in ("taken", "added"))


def clock_is_wrong(upload: UploadVisitRequest, now: float) -> bool:
    opened, closed = upload.basket.opened_at.seconds, upload.basket.closed_at.seconds
    if upload.HasField("age_seconds") and not abs(now - upload.age_seconds - closed) < CLOCK_TOLERANCE:
        return True
    return not (_EARLIEST < closed < now + CLOCK_TOLERANCE and -CLOCK_TOLERANCE < closed - opened < _LONGEST_VISIT)


def _key(line: Line) -> str:
    return line.class_name or line.name


def _counts(lines: Iterable[Line], field: str) -> Counter[str]:
    counts = Counter[str]()
    for line in lines:
        counts[_key(line)] += getattr(line, field)
    return +counts


def _due(basket: Basket, key: str, charge: int = 0, refund: int = 0) -> Due:
    line = next(line for line in basket.lines if _key(line) == key)
    return Due(product_id=line.product_id, class_name=key, name=line.name, sku=line.sku, charge=charge, refund=refund)
