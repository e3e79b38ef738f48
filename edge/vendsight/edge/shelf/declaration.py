"""Matching what a restocker says with the objects that the cameras see. Either may be mistaken. No I/O."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vendsight.core import boxes
from vendsight.edge.shelf.grouping import around
from vendsight.edge.shelf.memory import Item
from vendsight.edge.shelf.names import Name
from vendsight.edge.shelf.step import Step

_LEAST_LIKENESS = 0.2
_NEAR_THE_BEST = 0.15  # a declared product further behind the object's likest is taken for a slip
_LIKE_NOTHING = 0.6  # with less likeness to every product, an object shows a side that the gallery lacks
_MOST_UNSEEN = 1000
_PART, _EDGE = 0.5, 0.1  # of a box, inside a named one
_CLEAR_LEAD = 0.08  # over the next declared product that is still open


@dataclass(frozen=True)
class Declaration:
    """Counts by class name."""

    added: Mapping[str, int] | None = None
    stock: Mapping[str, int] | None = None  # all that the cabinet now holds


NOTHING_DECLARED = Declaration()


@dataclass(frozen=True)
class Disagreement:
    name: str  # empty for objects with no name
    declared: int
    seen: int


def declared(step: Step, declaration: Declaration, products: Collection[str]) -> tuple[Step, list[Disagreement]]:
    """The step with the names that the declaration settles, and what it leaves unmatched.

    `products` are the class names that exist, so that a mistyped one is never given to an object.
    """
    if declaration == NOTHING_DECLARED:
        return step, []
    items = {item.id: item for shelf in step.after.values() for item in shelf.items}
    camera_of = {item.id: camera for camera, shelf in step.after.items() for item in shelf.items}
    come = [change.item.id for change in step.changes if change.kind == "come" and change.item]
    disagreements, unseen = list[Disagreement](), next((shelf.unseen for shelf in step.after.values()), ())
    overlooked = list(unseen)
    for counts, ids in ((declaration.added, come), (declaration.stock, list(items))):
        if counts is None:
            continue
        names, left = _match([items[key] for key in ids], counts, products)
        unseen = tuple(left.elements())[:_MOST_UNSEEN] + (unseen if counts is not declaration.stock else ())
        items |= {key: replace(items[key], name=name) for key, name in names.items()}
        seen = Counter(name.sure for name in names.values())
        for item in [items[key] for key in ids if key not in names]:
            others = [items[key] for key in names if camera_of[key] == camera_of[item.id] and not items[key].hidden]
            if not left and item.hidden:  # all is accounted for without it
                del items[item.id]
            elif not left and (whole := _whole_of(item, others)):
                items[whole.id] = replace(whole, xyxy=around(whole.xyxy, items.pop(item.id).xyxy))
            elif not item.hidden and item.name.is_solid:
                seen[item.name.sure] += 1
                # Something declared was not found, and this was not declared: it may be that, and only look like this.
                if left and item.name.sure and item.name.source != "reviewed":
                    items[item.id] = replace(item, name=replace(item.name, sure="", source="declared"))
        differing = (Disagreement(name, counts.get(name, 0), seen[name]) for name in sorted({*counts, *seen}))
        disagreements += [each for each in differing if each.declared != each.seen and each not in disagreements]
    after = {
        camera: replace(shelf, items=tuple(items[item.id] for item in shelf.items if item.id in items), unseen=unseen)
        for camera, shelf in step.after.items()
    }
    changes = []
    for change in step.changes:
        named = change.item and items.get(change.item.id)
        if change.kind == "come" and named and declaration.stock is not None and named.name.sure in overlooked:
            overlooked.remove(named.name.sure)  # an earlier restock declared it, and only now does it show
        elif named or change.kind != "come":
            changes.append(replace(change, item=named or change.item))
    return replace(step, after=after, changes=changes), disagreements


def _match(
    items: Sequence[Item], counts: Mapping[str, int], products: Collection[str]
) -> tuple[dict[str, Name], Counter[str]]:
    """The name of each item that the counts cover, by id, and the counts that are left over."""
    left, names = Counter(counts), dict[str, Name]()

    def give(item: Item, name: str) -> None:
        names[item.id] = item.name if item.name.sure else replace(item.name, sure=name, source="declared")
        left[name] -= 1

    def still_open(hidden: bool) -> list[Item]:
        waiting = (item for item in items if item.id not in names and item.hidden == hidden)
        return [item for item in waiting if not item.name.sure and item.name.source != "reviewed"]

    for hidden in (False, True):  # what shows is surer to be there than what was covered
        for item in items:
            if item.hidden == hidden and left[item.name.sure] > 0:
                give(item, item.name.sure)
        # The clearest first, since each one that is named leaves the others fewer products to be.
        while choices := [(*choice, item) for item in still_open(hidden) if (choice := _choice(item, left))]:
            _, name, item = max(choices, key=lambda choice: choice[0])
            give(item, name)
        while pair := _by_elimination([item for item in still_open(False) if item.name.is_solid], +left, products):
            give(*pair)
    return names, +left


def _choice(item: Item, left: Counter[str]) -> tuple[float, str] | None:
    ranking = item.name.ranking
    if not (fitting := [(score, name) for name, score in ranking.items() if left[name] > 0]):
        return None
    score, rival = fitting[0][0], fitting[1][0] if len(fitting) > 1 else 0
    is_likely = score >= max(_LEAST_LIKENESS, max(ranking.values()) - _NEAR_THE_BEST)
    return fitting[0] if is_likely and score - rival >= _CLEAR_LEAD else None


def _by_elimination(items: list[Item], left: Counter[str], products: Collection[str]) -> tuple[Item, str] | None:
    """An object that is like no product shows a side that the gallery lacks, and must be one of what is left."""
    strangers = [item for item in items if max(item.name.ranking.values()) < _LIKE_NOTHING]
    if not left or len(items) < left.total() or any(name not in products for name in left):
        return None
    if len(items) == left.total() == 1:
        (item,), (name,) = items, left
        has_no_views = (
            bool(item.name.likeness) and name not in item.name.likeness
        )  # so it is bound to look like another
        return (item, name) if strangers or has_no_views else None
    if any(name not in item.name.likeness for name in left for item in items):
        return None  # a product with no views could be any of them
    scores = [(item.name.ranking.get(name, -1), item, name) for item in items for name in left]
    for score, item, name in sorted(scores, key=lambda row: -row[0]):
        rivals = [
            rival
            for rival, other, other_name in scores
            if (other is item and other_name != name) or (other_name == name and not _touches(item, other))
        ]
        if item in strangers and score - max(rivals, default=-9) >= _CLEAR_LEAD:
            return item, name
    return None


def _touches(first: Item, second: Item) -> bool:
    return bool(boxes.intersection(first.xyxy[None], second.xyxy[None]).any())


def _whole_of(part: Item, named: Sequence[Item]) -> Item | None:
    """The named object of which an undeclared, doubtful box is only a part."""
    shares = boxes.share_inside(part.xyxy[None], np.array([item.xyxy for item in named]).reshape(-1, 4))[0]
    for index in np.argsort(-shares):
        # One that needed the declaration for its name may have been seen only in part itself.
        if not part.name.sure and shares[index] >= (_EDGE if named[index].name.source == "declared" else _PART):
            return named[index]
    return None
