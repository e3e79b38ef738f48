"""How a lower layer tells of news without knowing who follows it."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Signal(Generic[T]):
    def __init__(self) -> None:
        self._followers: list[Callable[[T], object]] = []
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._followers)

    def follow(self, follower: Callable[[T], object]) -> None:
        with self._lock:
            self._followers = [*self._followers, follower]

    def unfollow(self, follower: Callable[[T], object]) -> None:
        with self._lock:
            self._followers = [other for other in self._followers if other != follower]

    def send(self, news: T) -> None:
        """Followers run on the caller's thread, so they must be quick."""
        for follower in self._followers:
            follower(news)
