import random
import sqlite3
from itertools import count

import numpy as np
import pytest

from support.shelves import CHILLI, LIME, SLOTS, WAFO, noisy, photograph, sample, shelf
from vendsight.core.detections import Detections
from vendsight.core.policy import Policy
from vendsight.edge.agent import running_agent
from vendsight.edge.config import EdgeSettings
from vendsight.edge.sampling.sampler import Sampler
from vendsight.edge.sampling.spool import Spool
from vendsight.edge.storage.disk import Disk
from vendsight.edge.storage.vault import Vault

NO_CONFIDENT = Policy(confident_share=0)


def seen(confidence, class_id=0, rival=0.0, slot=0):
    x, y = SLOTS[slot]
    return Detections(
        np.array([[x - 48, y - 64, x + 48, y + 64]], np.float32), *map(np.array, ([confidence], [class_id], [rival]))
    )


@pytest.fixture
def take(detector):
    sampler = Sampler(random.Random(0), [], count(1).__next__)

    def take(image, objects, spent=0.0):
        chosen = sampler.sample(photograph(image), objects, detector.manifest, NO_CONFIDENT, spent)
        for _, sighting in chosen:
            sighting.sent = True
        return [item for item, _ in chosen]

    return take


@pytest.mark.parametrize(
    ("objects", "spent", "sampled"),
    [(seen(0.5), 0, 1), (seen(0.95), 0, 0), (seen(0.05), 0, 0), (seen(0.9, rival=0.8), 0.99, 1), (seen(0.2), 0.9, 0)],
    ids=["uncertain", "confident", "too faint", "a close call", "little worth, late in the budget"],
)
def test_what_is_sampled(take, objects, spent, sampled):
    assert len(take(shelf(CHILLI), objects, spent)) == sampled


def test_a_class_that_flickers_on_one_object_is_sampled(take):
    assert not take(shelf(CHILLI), seen(0.95, class_id=0))
    assert take(shelf(CHILLI, WAFO), seen(0.95, class_id=1))[0].worth == 1


def test_the_same_object_is_sent_once_and_its_look_alike_again(take):
    assert [len(take(noisy(shelf(name)), seen(0.5))) for name in (CHILLI, CHILLI, LIME)] == [1, 0, 1]


def test_a_product_that_comes_is_told_from_the_shelf(take):
    take(shelf(), seen(0.5)[:0])
    assert take(shelf(CHILLI), seen(0.5))[0].arrived
    assert not take(shelf(CHILLI), seen(0.5, slot=4))[0].arrived


def test_an_unchanged_shelf_sends_nothing_after_a_restart_and_no_whole_frame(drawn, tmp_path):
    from vendsight.trainer.datasets.reader import read_dataset

    frames, sizes = [example.load().image for example in read_dataset(drawn.field).splits["train"][:6]], []
    for _ in range(2):
        with running_agent(EdgeSettings(home=tmp_path, bundle=drawn.bundle), seed=0) as agent:
            agent._current.policy = NO_CONFIDENT
            for frame in frames:
                agent.process(photograph(frame))
            spooled = []
            while batch := agent.spool.take(10**9):
                spooled += batch
                agent.spool.settle([item.id for item in batch], {})
            sizes.append(sum(not item.on_shelf for item in spooled))
            assert not any(item.whole_frame for item in spooled)
    assert sizes[0] > 0 == sizes[1]


@pytest.fixture
def vault(tmp_path):
    return Vault(tmp_path, Disk(tmp_path))


def test_the_spool_keeps_to_the_days_budget_even_if_the_clock_jumps(tmp_path, vault):
    now, size = [1e9], sample().ByteSize()
    spool = Spool(tmp_path / "spool.db", 10**6, vault, lambda: now[0])
    kept = []
    for now[0] in (1e9, 1e9 + 86400, 1e9):
        kept.append(len(spool.add([sample() for _ in range(5)], 3 * size)))
    assert kept == [3, 3, 0]


def test_a_full_spool_drops_refused_samples_and_then_the_oldest(tmp_path, vault):
    batch = [sample() for _ in range(5)]
    spool = Spool(tmp_path / "spool.db", 3 * batch[0].ByteSize(), vault)
    spool.add(batch[:3], 10**6)
    spool.settle([], {batch[1].id: "no"})
    spool.add(batch[3:], 10**6)
    assert [item.id for item in spool.take(10**6)] == [item.id for item in batch[2:]]


def test_a_damaged_entry_blocks_nothing(tmp_path, vault):
    spool, batch = Spool(tmp_path / "spool.db", 10**6, vault), [sample(), sample()]
    spool.add(batch, 10**6)
    with sqlite3.connect(tmp_path / "spool.db") as db:
        db.execute("UPDATE samples SET message = zeroblob(size) WHERE position = 1")
    assert spool.take(10**6) == batch[1:]
