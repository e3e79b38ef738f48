"""Asking a person about each doubtful object as it arrives, so that it has a name before anyone buys it."""

from collections.abc import Callable, Iterator

from vendsight.edge.shelf.keeper import Update
from vendsight.edge.shelf.samples import question_about
from vendsight.protos.v1.sample_pb2 import Sample


class Questions:
    def __init__(self, next_family: Callable[[], int]) -> None:
        self._next_family = next_family
        self._asked: set[str] = set()

    def new_in(self, update: Update) -> Iterator[Sample]:
        """A camera that has just moved may move again, so its objects wait for the next step."""
        shelves = update.step.after
        self._asked &= {item.id for shelf in shelves.values() for item in shelf.items}
        for camera in shelves.keys() - set(update.step.moved_cameras):
            for item in shelves[camera].items:
                is_open = not item.name.sure and item.name.source != "reviewed"
                is_due = is_open and not item.hidden and item.id not in self._asked
                if is_due and (sample := question_about(shelves[camera], item)):
                    sample.version, sample.family = update.serving.version, self._next_family()
                    sample.frame = update.scenes[camera].frame.number if camera in update.scenes else 0
                    yield sample

    def note_asked(self, ids: set[str]) -> None:
        self._asked |= ids
