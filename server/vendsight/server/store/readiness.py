"""Whether the fleet can name a product, and what it needs. No I/O."""

from typing import Any

from sqlalchemy import Row

from vendsight.core.bundle import RECOGNISER, Manifest

LEAST_PICTURES = 3


def readiness(product: Row[Any], released: Manifest | None) -> tuple[bool, str]:
    is_detected = released is not None and product.class_name in released.names
    if not is_detected and not product.edition:
        return False, f"at least {LEAST_PICTURES} photographs"
    if released is None:
        return False, "a published version"
    pictured, has_recogniser = released.pictures_of(product.class_name), RECOGNISER in released.files
    is_ready = is_detected or (has_recogniser and pictured.views > 0 and not product.needs)
    if product.wants_views:
        return is_ready, "a trainer to look at its pictures"
    if pictured.learnt == product.edition:
        return is_ready, ""
    if product.needs:
        return is_ready, product.needs
    if pictured.tried == product.edition:
        return is_ready, "more photographs: a round could not learn it from these"
    if has_recogniser and pictured.viewed != product.edition:
        return is_ready, "the version with its pictures to be rolled out"
    return is_ready, "a round, to teach the detector its pictures"
