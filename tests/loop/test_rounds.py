import re
from dataclasses import replace

import pytest

from support.commands import in_background
from support.fleet import serves, wait_until
from support.shelves import photograph, shelf, with_stranger
from vendsight.cli.demo.products import NAMES
from vendsight.cli.simulation import reviewer
from vendsight.protos.v1 import operator_pb2 as pb
from vendsight.protos.v1 import sample_pb2
from vendsight.trainer.datasets.reader import read_dataset
from vendsight.trainer.evaluation.scoring import evaluate, load_scenes

QUICK = {"steps": 40, "deep": False}


class Stream:
    """The drawn field, shown to one agent."""

    def __init__(self, site, drawn):
        site.operator.publish(drawn.bundle, drawn.data)
        self.site, self.agent, self.field = site, site.agent(), read_dataset(drawn.field)
        self.scenes = [example.load() for example in self.field.splits["train"]]
        wait_until(serves(self.agent, 1))

    def show(self, numbers):
        for number in numbers:
            self.agent.process(photograph(self.scenes[number].image, number))
        assert self.agent.flush(60)

    def truth(self, sample):
        scene = self.scenes[sample.frame]
        known = scene.xyxy, [NAMES[class_id] for class_id in scene.class_id], NAMES
        return reviewer.answer_frame(*known) if sample.whole_frame else reviewer.answer(sample, *known)

    def review(self, change=lambda stored, label: label):
        waiting = self.site.listed("samples", unlabelled_only=True)
        self.site.operator.label({stored.number: change(stored, self.truth(stored.sample)) for stored in waiting})

    def score(self):
        return evaluate(self.agent.serving.detector, load_scenes(self.field.splits["val"]), NAMES).map50_95


def run_round(site):
    return site.operator.follow_round(site.call("StartRound").round.number)


def test_the_scheduler_fires_two_rounds_in_a_row_and_the_fleet_gains(make_site, drawn):
    site = make_site(rounds=QUICK | {"interval_minutes": 0.005, "min_new_labels": 5}, sampling={"audit_frames": 6})
    stream = Stream(site, drawn)
    before = stream.score()
    site.trainer()
    stream.show(range(30))
    assert not site.listed("rounds") and sum(stored.sample.whole_frame for stored in site.listed("samples")) == 6
    stream.review()
    wait_until(lambda: any(item.candidate or item.reason for item in site.listed("rounds")))
    assert site.listed("rounds")[0].state == pb.ROUND_STATE_RELEASED, site.listed("rounds")[0].reason
    wait_until(serves(stream.agent, 2))
    assert stream.score() > before + 0.1
    stream.show(range(30, 60))
    stream.review()
    wait_until(lambda: [bool(item.candidate) for item in site.listed("rounds")] == [True, True])
    assert {item.opened_by for item in site.listed("rounds")} == {"schedule"}
    assert [version.parent for version in site.listed("versions")] == [0, 1, 2]


def test_a_candidate_that_is_no_better_is_kept_with_its_reason_and_not_released(make_site, drawn):
    def give_away(stored, label):
        return label if stored.held_out else sample_pb2.Label(kind=sample_pb2.LABEL_KIND_NOT_A_PRODUCT)

    # The incumbent knows the base scene well, and one step on bad labels cannot improve it.
    site = make_site(rounds=QUICK | {"steps": 1}, sampling={"confident_share": 1})
    stream = Stream(site, replace(drawn, field=drawn.data))
    stream.show(range(40))
    stream.review(give_away)
    site.trainer()
    ended = run_round(site)
    assert ended.state == pb.ROUND_STATE_REFUSED and ended.candidate == 2, ended.reason
    assert re.search(r"\d.*(against|from) \D*\d", ended.reason) and not ended.reason.startswith("Better")
    assert [version.current for version in site.listed("versions")] == [True, False]
    assert stream.agent.serving.version == 1


def test_without_its_model_the_teacher_says_so_and_rounds_go_on(make_site, drawn, tmp_path):
    site = make_site(rounds=QUICK, teacher={"enabled": True, "model": str(tmp_path)})
    Stream(site, drawn).show(range(3))
    site.trainer()
    assert "The teacher is not working" in run_round(site).reason
    assert "could not be loaded" in site.call("GetTeacher").error


def test_the_teacher_labels_rightly_and_never_teaches_a_stranger(make_site, drawn):
    from huggingface_hub import snapshot_download

    try:
        snapshot_download("facebook/dinov2-small", allow_patterns=["*.json", "*.safetensors"])
    except Exception as error:
        pytest.skip(f"needs facebook/dinov2-small from Hugging Face ({type(error).__name__})")
    site = make_site(teacher={"enabled": True}, sampling={"confident_share": 1})
    site.operator.publish(drawn.bundle, drawn.data)
    wait_until(serves(agent := site.agent(), 1))
    agent.process(photograph(shelf()))
    for slot, name in enumerate(NAMES[:6]):
        agent.process(photograph(shelf(*[None] * slot, name), 100 + slot))
        agent.process(photograph(with_stranger(slot), slot))
    assert agent.flush(60)
    site.trainer(lesson_seconds=0)
    wait_until(lambda: not site.call("GetTeacher").has_work)
    samples = site.listed("samples")
    strangers = [stored for stored in samples if stored.sample.frame < 100]
    assert strangers and all(not stored.label.kind and stored.worth > 0 for stored in strangers)
    for stored in (stored for stored in samples if stored.sample.frame >= 100 and stored.label.kind):
        assert stored.label.model_labelled and stored.label.name == NAMES[stored.sample.frame - 100]
    assert all(
        stored.suggestion.leaning == sample_pb2.LABEL_KIND_PRODUCT for stored in samples if stored.sample.frame >= 100
    )


def test_two_replicas_open_one_round_and_another_trainer_finishes_a_killed_ones(make_site, drawn, postgres, bucket):
    rounds = QUICK | {"steps": 5, "interval_minutes": 0.002, "min_new_labels": 5, "lease_seconds": 3}
    first, second = (make_site(database=postgres, blobs=bucket, rounds=rounds) for _ in range(2))
    elsewhere = second.agent("elsewhere")
    stream = Stream(first, drawn)
    wait_until(serves(elsewhere, 1))
    stream.show(range(20))
    stream.review()
    with in_background("trainer", "--home", first.settings.home) as trainer:
        wait_until(lambda: any(item.task for item in second.listed("rounds")))
        trainer.kill()
        trainer.wait()
    second.trainer()
    assert second.operator.follow_round(1).candidate == 2
    assert len(first.listed("rounds")) == 1


def test_simulate_ends_with_both_agents_on_a_better_version(drawn, tmp_path):
    from vendsight.cli.simulation.run import run_simulation

    result = run_simulation(replace(drawn, round_settings={"steps": 30, "deep_steps": 80}), tmp_path)
    assert result["after"]["field"]["map50_95"] > result["before"]["field"]["map50_95"] + 0.1, str(result["rounds"])
    assert [agent["version"] for agent in result["agents"]] == [2, 2]
    assert "all_tuning_seconds" in result["rounds"][0]["scores"] and (tmp_path / "before-after.jpg").exists()
