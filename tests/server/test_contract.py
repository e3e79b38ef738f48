"""What the server promises, through gRPC, on every kind of storage."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from support.fleet import refused, serves, wait_until
from support.money import feed, sale
from support.shelves import CHILLI, LIME, WAFO, sample
from vendsight.core.errors import InputError, NotFoundError, StateError
from vendsight.protos.v1 import device_pb2, trainer_pb2
from vendsight.protos.v1 import sample_pb2 as pb
from vendsight.server.backup import back_up, restore
from vendsight.server.config import ServerSettings
from vendsight.server.retention import apply_retention
from vendsight.server.store.schema import metadata

BACKGROUND = pb.Label(kind=pb.LABEL_KIND_NOT_A_PRODUCT)


@pytest.fixture
def site(make_site, engines, drawn, tiny):
    made = make_site(**engines, retention={"max_samples": 4, "versions": 0}, teacher={"enabled": True})
    made.operator.publish(drawn.bundle, tiny)
    return made


def upload(device, samples):
    return device.UploadSamples(device_pb2.UploadSamplesRequest(samples=samples), timeout=30)


def test_the_migrations_match_the_schema(site):
    with site.home.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_resent_batch_is_stored_once_and_a_bad_sample_blocks_nothing(site):
    device, batch = site.device(), [sample() for _ in range(5)]
    bad = [sample(jpeg=b"not a picture"), sample(frame_width=0), sample(jpeg=batch[0].jpeg[:-40]), sample(worth=7)]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: upload(device, batch + bad), range(4)))
    for reply in replies:
        assert set(reply.stored_ids) == {item.id for item in batch} and set(reply.refused) == {item.id for item in bad}
    assert [stored.sample for stored in site.listed("samples", with_crops=True)] == batch
    assert site.listed("devices")[0].samples == 5


def test_near_duplicates_are_never_on_both_sides(site):
    upload(site.device(), [sample(family=number % 50) for number in range(200)])
    sides = {(stored.sample.family, stored.held_out) for stored in site.listed("samples")}
    assert len(sides) == 50 and sum(held for _, held in sides) == 10


def test_labels_are_all_or_none_and_a_person_overrides_the_teacher(site):
    upload(site.device(), [sample() for _ in range(3)])
    said = dict.fromkeys([1, 2], pb.Suggestion(kind=pb.LABEL_KIND_NOT_A_PRODUCT))
    site.home.teacher.submit(request := trainer_pb2.SubmitSuggestionsRequest(suggestions=said))
    with refused("INVALID_ARGUMENT", f"did you mean '{LIME}'"):
        site.operator.label({1: BACKGROUND, 3: pb.Label(kind=pb.LABEL_KIND_PRODUCT, name="Crunch lim")})
    assert [stored.label.model_labelled for stored in site.listed("samples")] == [True, True, False]
    site.operator.label({1: pb.Label(kind=pb.LABEL_KIND_PRODUCT, name=LIME), 2: BACKGROUND})
    site.home.teacher.submit(request)
    first = site.listed("samples")[0].label
    assert (first.name, first.model_labelled, first.author) == (LIME, False, "operator:local")
    assert (site.call("GetTeacher").checked, site.call("GetTeacher").right) == (2, 1)


def test_the_queue_is_by_worth_with_look_alikes_together_and_no_crop_goes_to_two(site):
    upload(site.device(), [sample(CHILLI, worth=0.2), sample(WAFO, worth=0.5), sample(CHILLI, worth=0.9)])
    assert [[s.number for s in group.samples] for group in site.call("GetReviewQueue").groups] == [[3, 1], [2]]
    taken = [[s.number for group in site.home.claims.take(name, 1, True) for s in group.samples] for name in "abca"]
    assert taken == [[3, 1], [2], [], [3, 1]]


def test_one_cabinet_cannot_flood_a_round_and_old_samples_stay_in_it(site):
    upload(site.device("loud"), [sample() for _ in range(200)])
    upload(site.device("quiet"), [sample() for _ in range(10)])
    site.operator.label(dict.fromkeys(range(1, 211), BACKGROUND))
    drawn = set(site.home.labels.draw(50))
    assert len(drawn) == 50 and drawn >= set(range(181, 211)) and min(drawn) < 150


def test_a_product_keeps_its_id_and_class_through_renaming(site):
    upload(site.device(), [sample() for _ in range(3)])
    renamed = site.call("UpdateProduct", product=CHILLI, name="Hot", sku="H-1").product
    assert (renamed.id, renamed.class_name) == (1, CHILLI)
    added = site.call("AddProduct", name=CHILLI, samples=[1, 2, 3]).product
    assert added.id == 10 and added.class_name != CHILLI and site.listed("samples")[0].label.name == added.class_name
    with refused("FAILED_PRECONDITION", "SKU"):
        site.call("UpdateProduct", product=WAFO, sku="H-1")
    agent = site.agent()
    wait_until(lambda: agent.catalogue[CHILLI].name == "Hot")


def test_the_feed_has_each_final_basket_once_and_corrections_after(site):
    device = site.device()
    for request in (sale("a"), marked := sale("b", marked=True), sale("a"), marked):
        device.UploadVisit(request)
    assert [entry.visit.basket.visit_id for entry in feed(site)] == ["a"]
    (waiting,) = site.listed("visits", needs_review=True)
    assert not waiting.basket.charge
    labels = {waiting.evidence[0].sample: pb.Label(kind=pb.LABEL_KIND_PRODUCT, name=LIME)}
    site.call("CorrectVisit", number=waiting.number, lines=[{"name": LIME, "taken": 2}], labels=labels)
    (entry,) = feed(site, after=feed(site)[0].position)
    assert entry.visit.revision == 1 and entry.visit.basket.charge and entry.visit.basket.lines[0].taken == 2
    assert site.listed("samples")[0].label.name == LIME


def test_a_dead_trainers_lease_passes_on(site):
    upload(site.device(), [sample()])
    site.home.settings.rounds.lease_seconds = 0.3
    assert site.call("StartRound").round.number == site.call("StartRound").round.number
    first = site.home.rounds.claim()
    wait_until(site.home.rounds.claim)
    with pytest.raises(StateError, match="another trainer"):
        site.home.rounds.fail(first.lease, "late")


def test_blobs_are_whole_or_absent(site):
    blobs, data = site.home.blobs, bytes(range(256)) * 30_000
    with pytest.raises(InputError, match="does not match"):
        blobs.put(sha256 := hashlib.sha256(data).hexdigest(), [data[:-1]])
    assert not blobs.has(sha256)
    assert blobs.path(blobs.add(data)).read_bytes() == data and sha256 in dict(blobs.ages())
    blobs.delete(sha256)
    with pytest.raises(NotFoundError):
        blobs.path(sha256)


def test_retention_keeps_what_is_live_held_out_or_disputed(site, tiny, variants):
    device = site.device()
    device.UploadVisit(sale("b", marked=True))
    upload(device, [sample(family=family) for family in range(10)])
    site.operator.label(dict.fromkeys(range(2, 12), BACKGROUND))
    site.operator.publish(variants["blind"], tiny)
    site.call("RollBack")
    apply_retention(site.home, blob_grace_seconds=0)
    assert [stored.number for stored in site.listed("samples")] == [1, 6, 7, 11]
    with refused("FAILED_PRECONDITION", "retention"):
        site.call("PromoteVersion", version=2, force=True)
    assert not site.home.blobs.has(site.listed("versions")[1].manifest_sha256)
    wait_until(serves(site.agent(), 1))


@pytest.mark.parametrize("target", ["embedded", "postgres"])
def test_a_backup_restores_everything_and_devices_carry_on(make_site, drawn, variants, short_path, request, target):
    site = make_site()
    site.operator.publish(drawn.bundle, drawn.data)
    agent, device = site.agent(), site.device()
    upload(device, [sample()])
    device.UploadVisit(sale("a"))
    back_up(site.settings, short_path / "backup")
    stored, last = site.listed("samples", with_crops=True), feed(site)[-1].position
    site.operator.publish(variants["twin"], drawn.data, now=True)
    wait_until(serves(agent, 2))
    site.stop()
    database = request.getfixturevalue("postgres") if target == "postgres" else None
    site.settings = ServerSettings(**dict(site.settings) | {"home": short_path / "new", "database": database})
    restore(site.settings, short_path / "backup")
    with pytest.raises(StateError, match="already has a database"):
        restore(site.settings, short_path / "backup")
    site.start()
    assert site.listed("samples", with_crops=True) == stored
    wait_until(serves(agent, 1))
    device.UploadVisit(sale("b"), wait_for_ready=True)
    assert feed(site, after=last)[0].visit.basket.visit_id == "b"
