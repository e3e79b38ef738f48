"""What an object is called, and whether that is sure enough to charge for. No I/O."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from vendsight.core.bundle import Certainty

Source = Literal["", "seen", "declared", "reviewed"]

_KEPT = 100  # names, of each object
_VOTE = 0.15  # what a wholly confident detection adds to a likeness
BACKED, _UNBACKED = 0.25, 0.12  # a vote that backs the recogniser; the further likeness that it takes without one
_CLOSE_CALL = 0.3  # between the detector's two best classes


@dataclass(frozen=True)
class Name:
    """The evidence from all of an object's views, and the name once it is sure."""

    likeness: Mapping[str, float] = field(default_factory=dict)  # the recogniser's; empty if the bundle has none
    votes: Mapping[str, float] = field(default_factory=dict)  # the detector's confidence
    sure: str = ""
    source: Source = ""  # with no sure name, "declared" says that a restock disputes what was seen

    @property
    def ranking(self) -> dict[str, float]:
        """The likeliest first."""
        if not self.likeness:
            return _best_first(self.votes)
        return _best_first({name: score + _VOTE * self.votes.get(name, 0) for name, score in self.likeness.items()})

    @property
    def best(self) -> str:
        return self.sure or next(iter(self.ranking), "")

    @property
    def is_solid(self) -> bool:
        """Whether the detector too takes it for something. A bare patch of change may be a fitting or a reflection."""
        return bool(self.sure or (self.votes and self.source != "reviewed"))

    @property
    def candidates(self) -> list[str]:
        return [self.sure] if self.sure else list(self.ranking)[:3]

    def with_view(self, other: "Name") -> "Name":
        return replace(self, likeness=_highest(self.likeness, other.likeness), votes=_highest(self.votes, other.votes))

    def with_later(self, other: "Name") -> "Name":
        """Rivals keep the best of both looks. The likeliest does not, or two poor looks could add up to a sure one."""
        both = self.with_view(other)
        if not both.likeness:
            return both
        best = next(iter(both.ranking))
        look = max(self, other, key=lambda name: name.ranking.get(best, -9) if name.likeness else -9)
        votes = {name: look.votes.get(name, 0) if name == best else vote for name, vote in both.votes.items()}
        return replace(both, likeness={**both.likeness, best: look.likeness[best]}, votes=votes)

    def judged(self, certainty: Certainty, assortment: Collection[str]) -> "Name":
        """Sure if the evidence now suffices. A name that is sure stays so."""
        if self.source or not (ranking := self.ranking):
            return self
        best = next(iter(ranking))
        vote, rival_vote = self.votes.get(best, 0), max((v for n, v in self.votes.items() if n != best), default=0)
        if self.likeness:
            # A look-alike that this cabinet does not sell is less likely, but may have been put in by mistake.
            leads = all(
                ranking[best] - score >= certainty.lead / (2 if assortment and name not in assortment else 1)
                for name, score in ranking.items()
                if name != best
            )
            # Some of a pack, or its back, can look like another product. Without a clear vote for it, it takes more.
            backing = 0 if vote - rival_vote >= BACKED else _UNBACKED
            is_sure = leads and self.likeness[best] >= certainty.likeness + backing
            # No lead is enough over a product for which both models would vouch too.
            rivals = (name for name, vote in self.votes.items() if name != best and vote >= BACKED)
            is_sure &= all(self.likeness.get(name, 0) < certainty.likeness for name in rivals)
        else:
            is_sure = vote >= certainty.confidence and vote - rival_vote >= _CLOSE_CALL
        return replace(self, sure=best, source="seen") if is_sure else self

    def speaks_against(self, other: "Name", certainty: Certainty) -> bool:
        """Whether this view is clearly of another product than the other name's."""
        if (sure := self.judged(certainty, ()).sure) and other.sure:
            return sure != other.sure
        if not self.likeness or other.is_unknown(certainty):
            return False
        best, ranking = max(self.likeness.values()), self.ranking
        return (
            best >= certainty.plausible + 0.1 and ranking[self.best] - ranking.get(other.best, -1) > 2 * certainty.lead
        )

    def is_look_alike(self, certainty: Certainty) -> bool:
        """Whether it is doubtful between two products, and not for lack of any."""
        first, second, *_ = [*self.ranking.values(), 0, 0]
        if self.likeness:
            return first >= certainty.likeness and first - second < certainty.lead
        return second > 0 and first - second < _CLOSE_CALL

    def is_unknown(self, certainty: Certainty) -> bool:
        """Whether it is none of the products."""
        if self.sure or self.source == "reviewed":
            return not self.sure
        return max(self.likeness.values()) < certainty.plausible if self.likeness else not self.votes


def _best_first(scores: Mapping[str, float]) -> dict[str, float]:
    return dict(sorted(scores.items(), key=lambda item: -item[1])[:_KEPT])


def _highest(first: Mapping[str, float], second: Mapping[str, float]) -> dict[str, float]:
    return _best_first({name: max(first.get(name, -9), second.get(name, -9)) for name in {**first, **second}})
