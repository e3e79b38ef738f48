"""What the customers took, against what the door said, what billing charged, and what the alerts own up to."""

from collections import Counter, defaultdict

from faulting.office import Billing, Clerks, taken_in
from faulting.shop import Shop

_WRONG_CLOCK_SECONDS = 3600


def audit(operator, shops: list[Shop], billing: Billing, clerks: Clerks) -> dict[str, int]:
    sales = {order: sale for shop in shops for order, sale in shop.sales.items()}
    paid, ids = defaultdict(Counter), defaultdict(set)
    for order, product, count in billing.books.db.execute("SELECT order_id, product, count FROM payments"):
        paid[order][product] += count
    misdated = 0
    for visit in (entry.visit for entry in billing.entries):
        ids[visit.basket.visit_id].add(visit.id)
        if (sale := sales.get(visit.basket.visit_id)) and not visit.clock_is_wrong:
            misdated += abs(visit.basket.closed_at.seconds - sale.at) > _WRONG_CLOCK_SECONDS
    certain = {order: sale for order, sale in sales.items() if sale.answer and sale.answer.charge}
    wrong = {order for order, sale in certain.items() if taken_in(sale.answer) != sale.taken}
    wrong |= {order for order in ids if paid[order] != (sales[order].taken if order in sales else Counter())}

    samples = Counter(item.sample.id for item in operator.each("samples"))
    stored = Counter(visit.basket.visit_id for visit in operator.each("visits"))
    counted = Counter({(alert.kind, alert.subject): alert.count for alert in operator.each("alerts")})
    missing = Counter[tuple[str, str]]()
    for shop in shops:
        missing["lost_visits", shop.name] = len(shop.sales.keys() - ids.keys())
        missing["lost_samples", shop.name] = len(shop.agent.spooled - samples.keys())
    copies = [*samples.values(), *stored.values(), *map(len, ids.values())]
    return {
        "sales": len(sales),
        "certain": len(certain),
        "samples": sum(len(shop.agent.spooled) for shop in shops),
        "billed_wrongly": len(wrong) + billing.wrong_dues,
        "duplicated": sum(count - 1 for count in copies),
        "lost": (missing - counted).total(),  # with no alert that counts them
        "overwritten": clerks.overwritten,
        "misdated": misdated,
        "frames_from_unverified_bundles": sum(shop.agent.blind_frames for shop in shops),
        "races": clerks.races,
        **{
            f"{kind}_{how}": sum(count for (other, _), count in counts.items() if other == kind)
            for kind in ("lost_visits", "lost_samples")
            for how, counts in (("truly", missing), ("by_alerts", counted))
        },
    }
