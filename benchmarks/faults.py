"""Sales followed from the controller to billing, through real processes on loopback, under a seeded run of faults.

It ends when there have been as many sales and samples as faults. It needs a C compiler. With --postgres there are two
replicas. With --break one safeguard is taken out, to show that the run can fail.
"""

import argparse
import json
import os
import random
import sys
import tempfile
import threading
import time
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from faulting.audit import audit
from faulting.centre import Centre
from faulting.inside import SAFEGUARDS
from faulting.office import Billing, Clerks, keep_doing, release
from faulting.processes import Process, prepare_forks
from faulting.shop import Shop, persist
from faulting.strikes import KINDS, Strikes

from vendsight.cli.demo.products import NAMES
from vendsight.cli.operator import connected
from vendsight.cli.simulation.fleet import wait_until
from vendsight.core.errors import StateError

FAILURES = ["billed_wrongly", "duplicated", "lost", "overwritten", "misdated", "unconverged"]
FAILURES += ["frames_from_unverified_bundles"]
_SHOPS, _FAULTS_A_BACKUP = 3, 100


@contextmanager
def supervising(processes: list[Process]) -> Iterator[None]:
    def tend() -> None:
        for process in processes:
            process.tend()

    try:
        with at_work(partial(keep_doing, tend, 0.03)):
            yield
    finally:
        for process in processes:
            process.kill()


@contextmanager
def at_work(*jobs: Callable[[threading.Event], None]) -> Iterator[Callable[[], None]]:
    """Gives a check that raises what any job has raised."""
    stopping = threading.Event()
    with ThreadPoolExecutor(len(jobs)) as pool:
        running = [pool.submit(job, stopping) for job in jobs]
        try:
            yield lambda: [job.result() for job in running if job.done()]
        finally:
            stopping.set()
    for job in running:
        job.result()


def unconverged(operator, since: float) -> int:
    """Only a status from after `since` counts, as a restored server shows those of its backup."""

    def is_done(device) -> bool:
        status, is_fresh = device.status, device.online and device.last_seen.seconds > since
        return (
            is_fresh and status.version == device.desired_version and not status.spooled_samples + status.unsent_visits
        )

    return sum(not is_done(device) for device in persist(lambda: list(operator.each("devices"))))


def strike_while_selling(kinds: list[str], strikes: Strikes, shops: list[Shop], check: Callable[[], None]) -> None:
    """One fault for each sale, so that the faults are spread over all of them."""

    def has_sold(count: int) -> bool:
        check()
        return sum(len(shop.sales) for shop in shops) >= count

    for number, kind in enumerate(kinds):
        if number % _FAULTS_A_BACKUP == 0:
            strikes.centre.back_up()
            print(f"{number} faults", file=sys.stderr, flush=True)
        wait_until(partial(has_sold, number + 1), "the next sale", 300)
        time.sleep(strikes.rng.uniform(0, 0.1))
        KINDS[kind][1](strikes, strikes.rng.choice(shops))
    wait_until(lambda: has_sold(0) and sum(len(shop.agent.spooled) for shop in shops) >= len(kinds), "samples", 3600)


def run(
    kinds: list[str], seed: int, drawn: Path, folder: Path, postgres: str | None = None, broken: str | None = None
) -> dict:
    from variants import shifted

    rng = random.Random(seed)
    *others, blind = (shifted(drawn / "start", folder / f"v{n}", shift) for n, shift in enumerate((0.05, 0.1, -12)))
    prepare_forks(folder)
    centre = Centre(folder, postgres, broken)
    with ExitStack() as stack:
        stack.enter_context(supervising(processes := list(centre.servers)))
        operator = stack.enter_context(connected(centre.home))
        for bundle in (drawn / "start", *others):
            persist(operator.publish, bundle, drawn / "base" / "data.yaml")
        for number, name in enumerate(NAMES):
            operator.call("UpdateProduct", product=name, sku=f"SKU-{number}")
        shops = [
            Shop(folder / f"cabinet{n}", operator, centre.link(), _SHOPS * seed + n, broken) for n in range(_SHOPS)
        ]
        trainer = Process(
            centre.credentials_for("trainer", "trainer", operator), "trainer", environment={}, broken=None
        )
        processes += [trainer, *(shop.agent for shop in shops)]
        billing = Billing(centre.credentials_for("billing", "billing", operator))
        desks = [connected(centre.credentials_for("operator", f"clerk{n}", operator)) for n in range(2)]
        clerks = Clerks(
            *map(stack.enter_context, desks), ChainMap(*(shop.sales for shop in shops)), random.Random(seed)
        )
        wait_until(lambda: all(device.status.frames for device in operator.each("devices")), "the agents")

        with at_work(
            *(shop.trade for shop in shops),
            partial(keep_doing, billing.catch_up, 0.3),
            partial(keep_doing, clerks.settle, 0.5),
            partial(keep_doing, partial(clerks.put_right, billing), 30),
            partial(keep_doing, partial(release, operator, random.Random(seed)), 10),
        ) as check:
            strike_while_selling(kinds, Strikes(rng, centre, trainer, billing, clerks, blind), shops, check)

        behind = partial(unconverged, operator, time.time())
        with suppress(StateError):
            wait_until(lambda: not any(behind() or time.sleep(1) for _ in range(4)), "the fleet", 120)
        while persist(operator.call, "ListVisits", needs_review=True).visits:
            persist(clerks.settle)
        for job in (billing.catch_up, partial(clerks.put_right, billing), billing.catch_up):
            persist(job)
        result = audit(operator, shops, billing, clerks) | {"unconverged": behind()}
    return {"faults": len(kinds), **result, "replicas": len(centre.servers), "by_kind": Counter(kinds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--postgres", metavar="URL", default=os.environ.get("VENDSIGHT_TEST_POSTGRES"))
    parser.add_argument("--break", dest="broken", choices=list(SAFEGUARDS))
    parser.add_argument("--drawn", type=Path, help="the output of `vendsight demo`, to save training its model again")
    parser.add_argument("--keep", type=Path, help="a new, short path for the processes' folders and logs")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    from vendsight.cli.demo.run import prepare

    kinds = random.Random(options.seed).choices(list(KINDS), [odds for odds, _ in KINDS.values()], k=options.faults)
    with tempfile.TemporaryDirectory() as scratch:
        drawn = options.drawn or prepare(Path(scratch) / "drawn", 0).bundle.parent
        result = run(kinds, options.seed, drawn, options.keep or Path(scratch), options.postgres, options.broken)
    print(json.dumps(result, indent=None if options.json else 1))
    sys.exit(any(result[key] for key in FAILURES))


if __name__ == "__main__":
    main()
