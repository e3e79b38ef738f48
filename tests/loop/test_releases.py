import shutil

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from support.fleet import refused, serves, wait_until
from support.shelves import CHILLI, LIME, POP, WAFO, photograph, shelf
from vendsight.core.bundle import MODEL, PROBE, Bundle
from vendsight.core.errors import TrustError
from vendsight.core.releases import sign_release
from vendsight.edge.agent import running_agent
from vendsight.protos.v1 import device_pb2, operator_pb2
from vendsight.trainer.datasets.reader import read_dataset

FULL = shelf(CHILLI, WAFO, POP, LIME, WAFO, POP)


def last_rollout(site):
    return site.listed("rollouts")[-1]


def test_a_bundle_over_4_mb_arrives_and_a_rollback_needs_no_download(site, drawn, tiny, variants):
    agent = site.agent(backend="cpu")
    wait_until(serves(agent, 1))
    link, whole = agent.uplink.link, (drawn.bundle / MODEL).stat().st_size
    agent.process(photograph(FULL))
    assert whole > 4 << 20 and (first := link.received_bytes) > 4 << 20
    site.operator.publish(variants["twin"], tiny)
    wait_until(serves(agent, 2))
    assert (second := link.received_bytes) - first < whole / 20
    site.call("RollBack")
    wait_until(serves(agent, 1))
    assert link.received_bytes == second
    with refused("FAILED_PRECONDITION", "rolled back"):
        site.call("PromoteVersion", version=2)


def test_a_tampered_bundle_is_never_served(site, tiny, variants):
    agent = site.agent(backend="cpu")
    wait_until(serves(agent, 1))
    bundle = Bundle.open(variants["twin"])
    site.operator.blobs.upload_bundle(bundle)
    stored = site.home.blobs.path(bundle.manifest.files[MODEL].sha256)
    stored.write_bytes(stored.read_bytes()[:-9000] + bytes(9000))
    site.operator.publish(variants["twin"], tiny, now=True)
    wait_until(lambda: "does not match its SHA-256" in site.listed("devices")[0].status.error)
    assert agent.serving.version == 1


def test_a_forged_or_replayed_release_is_refused(site, tiny, variants):
    agent = site.agent()
    wait_until(serves(agent, 1))
    uplink, old = agent.uplink, agent.uplink._desired
    site.operator.publish(variants["twin"], tiny, now=True)
    wait_until(serves(agent, 2))
    forged = sign_release(device_pb2.Release(sequence=99, version=1), Ed25519PrivateKey.generate())
    for state, reason in ((old, "older than"), (device_pb2.SyncResponse(release=forged), "not signed")):
        with pytest.raises(TrustError, match=reason):
            agent._updater.follow(state, uplink.link.fleet_key, uplink.link.download)
    assert agent.serving.version == 2


def test_an_agent_restarted_with_the_server_down_detects_and_later_delivers(site, drawn):
    edge = site.enrolled()
    with running_agent(edge) as agent:
        wait_until(serves(agent, 1))
    site.stop()
    with running_agent(edge) as agent:
        agent.process(photograph(FULL))
        assert len(agent.keeper.items) == 6
        for example in read_dataset(drawn.field).splits["train"][:5]:
            agent.process(photograph(example.load().image))
        assert (spooled := len(agent.spool)) > 0
        site.start()
        wait_until(lambda: not len(agent.spool))
    assert len(site.listed("samples")) == spooled


def test_a_bad_version_reaches_only_the_canaries_of_twenty_and_rolls_back_by_itself(site, tiny, variants):
    agents = [site.agent(f"cabinet-{number}", backend="cpu") for number in range(20)]
    for agent in agents:
        wait_until(serves(agent, 1))
        agent.process(photograph(FULL))
    received = [agent.uplink.link.received_bytes for agent in agents]
    site.operator.publish(variants["blind"], tiny)
    wait_until(lambda: last_rollout(site).state == operator_pb2.ROLLOUT_STATE_ROLLED_BACK)
    assert (
        "collapsed" in last_rollout(site).reason
        and last_rollout(site).stage == 0
        and len(last_rollout(site).devices) == 2
    )
    assert sum(agent.uplink.link.received_bytes > before for agent, before in zip(agents, received, strict=True)) <= 2
    assert {agent.serving.version for agent in agents} == {1}
    assert [alert.kind for alert in site.listed("alerts")] == ["rollback"]


def test_a_failed_probe_ends_a_rollout(site, drawn, tiny, variants, tmp_path):
    from vendsight.core.bundle import FileEntry

    broken = shutil.copytree(variants["blind"], tmp_path / "broken")
    shutil.copy(drawn.bundle / PROBE, broken)
    manifest = Bundle.open(broken).manifest
    manifest.model_copy(update={"files": manifest.files | {PROBE: FileEntry.of(broken / PROBE)}}).save(broken)
    wait_until(serves(site.agent(), 1))
    site.operator.publish(broken, tiny)
    wait_until(lambda: "on the probe" in last_rollout(site).reason)


def test_a_good_version_widens_past_offline_devices_and_leaves_pins_alone(site, tiny, variants):
    *agents, pinned = [site.agent(f"cabinet-{number}", backend="cpu") for number in range(5)]
    away = site.enrolled("away")
    site.call("UpdateDevice", device="cabinet-4", group="hall")
    site.call("UpdateGroup", name="hall", pinned_version=1, assortment=[WAFO], set_assortment=True)
    wait_until(lambda: pinned.catalogue.assortment == [WAFO] and all(serves(agent, 1)() for agent in agents))
    for agent in agents:
        agent.process(photograph(FULL))
    site.operator.publish(variants["twin"], tiny)
    wait_until(lambda: all(serves(agent, 2)() for agent in agents))
    assert last_rollout(site).stage == 2 and pinned.serving.version == 1
    with running_agent(away) as agent:
        wait_until(serves(agent, 2))


def test_a_version_from_a_round_can_wait_for_approval(make_site, drawn, tiny, variants):
    site = make_site(rollout={"manual_approval": True, "soak_seconds": 0})
    site.operator.publish(variants["twin"], tiny)
    site.operator.publish(drawn.bundle, tiny)
    wait_until(serves(agent := site.agent(backend="cpu"), 2))
    agent.process(photograph(FULL))
    with site.home.database.write() as connection:
        site.home.rollouts.begin(connection, 1, "round 1", by_round=True)
    site.home.rollouts.tick()
    assert last_rollout(site).state == operator_pb2.ROLLOUT_STATE_AWAITING_APPROVAL and not last_rollout(site).devices
    site.call("SteerRollout", pause=False)
    wait_until(serves(agent, 1))


def test_an_agent_that_keeps_crashing_goes_back_without_the_server(site, tiny, variants):
    edge = site.enrolled()
    with running_agent(edge) as agent:
        wait_until(serves(agent, 1))
        site.operator.publish(variants["twin"], tiny, now=True)
        wait_until(serves(agent, 2))
    for _ in range(4):  # clean stops count for nothing
        with running_agent(edge) as agent:
            assert agent.serving.version == 2
    starts = []
    for _ in range(5):
        with running_agent(edge) as agent:
            starts.append(agent.serving.version)
            state = (edge.home / "state.json").read_bytes()
        (edge.home / "state.json").write_bytes(state)  # as a crash would have left it
    assert starts == [2, 2, 2, 1, 1]
    with running_agent(edge):
        wait_until(lambda: site.listed("devices")[0].status.failed_version == 2)


def test_an_agent_is_not_sent_a_bundle_that_it_cannot_run(site):
    def first_state(name, bundle_format):
        heartbeats = iter(lambda: device_pb2.SyncRequest(status={"bundle_format": bundle_format}), None)
        call = site.device(name).Sync(heartbeats, timeout=60)
        state = next(call)
        call.cancel()
        return state

    assert first_state("new", 1).HasField("release") and not first_state("old", 0).HasField("release")
