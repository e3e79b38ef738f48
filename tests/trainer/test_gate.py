from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vendsight.protos.v1 import sample_pb2 as pb
from vendsight.trainer.evaluation.scoring import Evaluation
from vendsight.trainer.rounds.evidence import Marks, Record
from vendsight.trainer.rounds.gate import clearly_above, deep_wins, judge, unlearnt
from vendsight.trainer.teacher.answers import suggest
from vendsight.trainer.teacher.cutoffs import calibrate, tighten
from vendsight.trainer.teacher.likeness import Gallery, Looks

WOBBLE = np.resize([0.02, -0.02], 10)


def marks(quality=0.6, map50_95=0.9, false=0.1, exact=0.7, found=0.9, groups=10):
    flat = np.zeros(groups)
    shares = {"a": flat + found, "b": flat + 0.9} if groups else {}
    return Marks(Evaluation(map50_95, 1, exact, 1, []), flat + quality, flat + false, flat + exact, shares)


OLD = Record(marks(), marks(), marks(), {}, np.ones(10))
BETTER = Record(marks(), marks(0.8 + WOBBLE), marks(0.8 + WOBBLE), {}, np.ones(10))


@pytest.mark.parametrize(
    ("candidate", "held_out", "reason"),
    [
        (BETTER, 30, "Better"),
        (BETTER, 2, "Not enough evidence yet"),
        (OLD, 30, "No better in the field"),
        (replace(OLD, reviewed=marks(0.62 + 10 * WOBBLE)), 30, "within the noise"),
        (replace(BETTER, base=marks(map50_95=0.885)), 30, "Lost more than 0.01"),
        (replace(BETTER, base=marks(exact=0.5)), 30, "Fewer frames exactly right on base validation"),
        (replace(BETTER, filled=marks(0.8, false=0.6)), 30, "More false detections"),
        (replace(BETTER, reviewed=marks(0.8, found=0.3)), 30, "Finds less of a"),
        (replace(BETTER, witnesses=np.resize([1.0, 0], 10)), 30, "on the teacher's word alone"),
        (replace(BETTER, reviewed=marks(0.5)), 30, "No better in the field"),
    ],
)
def test_verdicts(candidate, held_out, reason):
    verdict = judge(candidate, OLD, OLD.base, held_out)
    assert reason in verdict.reason and verdict.passed == (reason == "Better")


def test_the_base_is_measured_against_the_published_version_so_losses_cannot_add_up():
    drifted = replace(OLD, base=marks(map50_95=0.892))
    assert not judge(replace(BETTER, base=marks(map50_95=0.885)), drifted, OLD.base, 30).passed


def test_a_new_product_needs_no_other_gain_and_each_is_judged_alone():
    assert judge(OLD, OLD, OLD.base, 0, ["a"]).passed
    record = replace(OLD, photographed={"b": np.array([1.0, 0]), "d": np.ones(4)})
    assert unlearnt(record, "abcd") == {
        "b": "it finds 50% of its held-out pictures",
        "c": "no picture of it is held out",
    }


def test_the_better_of_the_head_and_the_deep_candidate_is_taken_however_few_the_answers():
    few = replace(OLD, reviewed=marks(0.7 + np.array([0.3, -0.2, 0.3, -0.2]), groups=4))
    assert deep_wins(few, replace(OLD, reviewed=marks(groups=4))) and not deep_wins(OLD, OLD)


def test_noise_is_seldom_taken_for_a_gain():
    rng = np.random.default_rng(0)
    assert np.mean([clearly_above(rng.normal(size=6), np.zeros(6), 0.95) for _ in range(2000)]) < 0.065


def looks_of(kinds, rng):
    """Packs share one direction and each has its own; the shelf, kind −1, shares nothing with them."""
    embedding = 0.04 * rng.normal(size=(len(kinds), 16))
    embedding[:, 0] += np.greater_equal(kinds, 0)
    embedding[np.arange(len(kinds)), np.add(kinds, 2)] += 0.6
    return Looks(embedding / np.linalg.norm(embedding, axis=1, keepdims=True), np.zeros((len(kinds), 2)))


def teach(seed, kinds, arrived, confidence=0.5, overturned=()):
    from support.shelves import sample

    rng, classes = np.random.default_rng(seed), np.repeat(np.arange(4), 30)
    base = looks_of(classes, rng)
    gallery = Gallery(base, classes, base[:0], classes[:0], 4)
    cutoffs, looks = calibrate(gallery, looks_of(classes, rng), classes), looks_of(kinds, rng)
    if overturned:
        cutoffs = tighten(
            cutoffs, gallery, looks, np.full(len(kinds), overturned[0]), np.full(len(kinds), overturned[1])
        )
    samples = [pb.StoredSample(number=number + 1, sample=sample("0", arrived=arrived)) for number in range(len(kinds))]
    for stored in samples:
        stored.sample.detection.confidence = confidence
    return list(
        suggest(samples, looks, looks, gallery, cutoffs, list("0123"), np.tile([100 / 640, 130 / 640], (4, 1))).values()
    )


def test_the_teacher_answers_what_it_knows():
    assert {said.kind for said in teach(0, [-1] * 9, arrived=False)} == {pb.LABEL_KIND_NOT_A_PRODUCT}
    assert sum(said.kind == pb.LABEL_KIND_PRODUCT for said in teach(0, [0] * 9, arrived=True)) >= 6


@given(st.integers(0, 1000), st.booleans())
def test_an_unregistered_pack_is_never_labelled(seed, arrived):
    assert not any(said.kind for said in teach(seed, [7] * 5, arrived))


def test_what_comes_like_a_product_or_is_seen_confidently_is_not_background():
    assert all(not said.kind and said.worth > 0 for said in teach(0, [-1] * 5, arrived=True))
    assert not any(said.kind for said in teach(0, [-1] * 5, arrived=False, confidence=0.9))


def test_an_overturned_answer_is_not_given_again():
    assert not any(said.kind for said in teach(0, [-1] * 5, arrived=False, overturned=(2, -1)))
    assert not any(said.kind for said in teach(0, [0] * 5, arrived=True, overturned=(1, 0)))
