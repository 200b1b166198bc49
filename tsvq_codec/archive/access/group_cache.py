"""Keeps the groups that were decoded last, within a limit on their bytes."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")

# One lock serves every cache, so that a fork can wait for it and never copies a half-made change.
_lock = threading.Lock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


class GroupCache:
    """Threads may share it. Two that miss at the same time both do the work."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._held_bytes = 0
        self._items: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()

    def get(self, key: Hashable, make: Callable[[], Value], size: Callable[[Value], int]) -> Value:
        with _lock:
            if key in self._items:
                self._items.move_to_end(key)
                held: Value = self._items[key][0]
                return held
        value = make()
        count = size(value)
        with _lock:
            if key not in self._items:
                self._items[key] = (value, count)
                self._held_bytes += count
            while self._held_bytes > self._most_bytes:
                self._held_bytes -= self._items.popitem(last=False)[1][1]
        return value
