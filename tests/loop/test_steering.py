"""Rolling back, pausing and pinning, by more than one person."""

import pytest

from support.fleet import refused, serves, wait_until
from support.money import alerts
from support.shelves import CHILLI, WAFO, photograph, shelf
from vendsight.protos.v1 import operator_pb2 as pb


@pytest.fixture
def site(make_site, drawn, tiny, variants):
    """Three versions, of which the last is out."""
    made = make_site()
    for bundle in (drawn.bundle, variants["twin"], variants["triplet"]):
        made.operator.publish(bundle, tiny)
    return made


def last(site):
    return site.listed("rollouts")[-1]


def test_two_people_who_roll_back_go_back_one_version_and_the_record_says_so(site):
    assert site.call("RollBack", version=3).version == 2
    for second_press in ({"version": 3}, {}):
        with refused("FAILED_PRECONDITION", "rolled back"):
            site.call("RollBack", **second_press)
    assert last(site).state == pb.ROLLOUT_STATE_ROLLED_BACK and alerts(site)["rollback"].subject == "version 3"
    assert site.call("RollBack", version=2).version == 1


def test_a_pause_holds_against_a_release_and_a_stale_page(site):
    site.enrolled()  # never online, so that no rollout ends
    site.call("PromoteVersion", version=1)
    site.call("PromoteVersion", version=2)
    for stale in ({"version": 1}, {}):
        with refused("FAILED_PRECONDITION", "version 2"):
            site.call("SteerRollout", pause=True, **stale)
    site.call("SteerRollout", pause=True, version=2)
    with refused("FAILED_PRECONDITION", "paused"):
        site.call("PromoteVersion", version=2)
    assert last(site).state == pb.ROLLOUT_STATE_PAUSED


def test_a_canary_vouches_only_once_it_has_compared_a_scene(site):
    wait_until(serves(agent := site.agent(backend="cpu"), 3))
    site.call("PromoteVersion", version=2)
    wait_until(lambda: site.listed("devices")[0].status.comparison.version == 2)
    site.home.rollouts.tick()
    assert (last(site).state, last(site).stage) == (pb.ROLLOUT_STATE_RUNNING, 0)
    agent.process(photograph(shelf(CHILLI, WAFO)))
    wait_until(serves(agent, 2))


def test_a_rollout_that_replaces_one_whose_canary_already_serves_goes_on(site):
    site.home.settings.rollout.enough_scenes, site.home.settings.rollout.soak_seconds = 1, 3600
    agents = [site.agent(name, backend="cpu") for name in "ab"]
    for agent in agents:
        wait_until(serves(agent, 3))
        agent.process(photograph(shelf(CHILLI, WAFO)))
    for version in (1, 2):
        site.call("PromoteVersion", version=version)
        wait_until(lambda version=version: any(serves(agent, version)() for agent in agents), seconds=60)
    assert (last(site).version, last(site).stage) == (2, 1)


def test_a_pin_on_a_version_that_was_rolled_back_is_an_alert(site):
    site.enrolled()
    site.call("UpdateDevice", device="cabinet", pinned_version=3)
    assert "pin" not in alerts(site)
    site.call("RollBack")
    assert alerts(site)["pin"].subject == "cabinet"
