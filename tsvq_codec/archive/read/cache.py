"""Keeps the groups that were decoded last, within a limit on their bytes."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")
Key = tuple[object, Hashable]  # an owner, such as an open archive, and its own key

CACHE_BYTES = 1 << 28

# One lock serves every cache, so that a fork can wait for it and never copies a half-made change.
_lock = threading.Lock()
_being_made: dict[Key, threading.Event] = {}


def _after_fork() -> None:
    _being_made.clear()  # The threads that would have finished these are not in the child.
    _lock.release()


os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork)


class GroupCache:
    """Threads and open archives may share it. Threads that miss the same key wait for one."""

    def __init__(self, most_bytes: int = CACHE_BYTES) -> None:
        self.most_bytes = most_bytes
        self._held_bytes = 0
        self._items: OrderedDict[Key, tuple[Any, int]] = OrderedDict()

    def get(self, key: Key, make: Callable[[], Value], size: Callable[[Value], int]) -> Value:
        value: Value
        while True:
            with _lock:
                if key in self._items:
                    self._items.move_to_end(key)
                    value, _ = self._items[key]
                    return value
                if (made := _being_made.get(key)) is None:
                    _being_made[key] = made = threading.Event()
                    break
            made.wait()
        try:
            value = make()
            self._keep(key, value, size(value))
        finally:
            with _lock:
                _being_made.pop(key, None)
            made.set()
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return GroupCache, (self.most_bytes,)

    def forget(self, owner: object) -> None:
        with _lock:
            for key in [key for key in self._items if key[0] is owner]:
                self._held_bytes -= self._items.pop(key)[1]

    def _keep(self, key: Key, value: Any, count: int) -> None:
        with _lock:
            self._items[key] = (value, count)
            self._held_bytes += count
            while self._held_bytes > self.most_bytes:
                self._held_bytes -= self._items.popitem(last=False)[1][1]
