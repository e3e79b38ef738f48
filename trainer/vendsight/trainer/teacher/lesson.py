"""One pass of the teacher over the samples that wait."""

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image
from vendsight.core.images import decode_image, size_of
from vendsight.core.progress import Progress
from vendsight.core.wire import to_xyxy
from vendsight.protos.v1 import sample_pb2 as pb
from vendsight.protos.v1.trainer_pb2 import FetchSamplesResponse, Lesson, SubmitSuggestionsRequest
from vendsight.trainer.rounds.material import Material
from vendsight.trainer.rounds.workspace import Workspace
from vendsight.trainer.scenes.library import Library
from vendsight.trainer.teacher.answers import suggest
from vendsight.trainer.teacher.cutoffs import calibrate, tighten
from vendsight.trainer.teacher.features import Describer
from vendsight.trainer.teacher.gallery import draw_crops
from vendsight.trainer.teacher.likeness import Gallery

_GALLERY_EACH, _CALIBRATION_EACH = 32, 12


def run_lesson(workspace: Workspace, progress: Progress) -> SubmitSuggestionsRequest:
    lesson = workspace.read("order", Lesson)
    reply = SubmitSuggestionsRequest(last_review=lesson.last_review)
    describer = Describer(lesson.model, workspace.root)
    for item in workspace.read("samples", FetchSamplesResponse).samples:  # whatever it cannot judge goes to a person
        reply.suggestions[item.number].worth = item.worth
    samples = [item for item in workspace.samples() if not item.sample.whole_frame]
    questions = [item for item in samples if not item.label.kind or item.label.model_labelled]
    reviewed = [item for item in samples if item.label.kind and not item.label.model_labelled]
    if not questions:
        return reply
    looks = describer.describe([_subject(item) for item in questions + reviewed], progress, "Looking at samples")
    asked, answered = looks[: len(questions)], looks[len(questions) :]
    middles = describer.describe([_subject(item, -0.17) for item in questions], progress, "Looking closer")
    material = Material(workspace, lesson.basis, progress)
    names, library = material.names, material.library(held_out_photos=True)
    crops, class_id = draw_crops(library, _GALLERY_EACH, seed=0)
    known = describer.describe(crops, progress, "Building the gallery")
    unseen_crops, unseen_class = draw_crops(material.validation_library(), _CALIBRATION_EACH, seed=1)
    unseen = describer.describe(unseen_crops, progress, "Calibrating the teacher")
    describer.save()

    ids = {name: index for index, name in enumerate(names)}
    reviewed_class = np.array([ids.get(item.label.name, -1) for item in reviewed], np.int64)
    products = reviewed_class >= 0
    gallery = Gallery(known, class_id, answered[products], reviewed_class[products], len(names))
    was = np.array([_answer_of(item.suggestion, ids) for item in reviewed], np.int64)
    cutoffs = tighten(calibrate(gallery, unseen, unseen_class), gallery, answered, reviewed_class, was)
    for number, suggestion in suggest(
        questions, asked, middles, gallery, cutoffs, names, _usual_sides(library, len(names))
    ).items():
        reply.suggestions[number].CopyFrom(suggestion)
    return reply


def _subject(stored: pb.StoredSample, margin: float = 0) -> Image:
    """The crop without its margin."""
    sample, image = stored.sample, decode_image(stored.sample.jpeg, f"sample {stored.number}")
    crop = to_xyxy(sample.crop)
    box = to_xyxy(stored.label.box if stored.label.HasField("box") else sample.detection.box) - np.tile(crop[:2], 2)
    subject = image[boxes.region(boxes.scale(boxes.grow(box, margin), tuple(crop[2:] - crop[:2]), size_of(image)))]
    return subject if subject.size else image


def _answer_of(suggestion: pb.Suggestion, ids: dict[str, int]) -> int:
    if suggestion.kind == pb.LABEL_KIND_PRODUCT:
        return ids.get(suggestion.likeliest[0], -2)
    return -1 if suggestion.kind else -2


def _usual_sides(library: Library, classes: int) -> Array:
    """NaN for a class with no base example, whose size is then never taken to fit."""
    sides = np.full((classes, 2), np.nan)
    for class_id in library.classes.tolist():
        sizes = [sorted(library.cutout(class_id, number).size) for number in range(_GALLERY_EACH)]
        sides[class_id] = np.median(sizes, axis=0) / library.imgsz
    return sides
