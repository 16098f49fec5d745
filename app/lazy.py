"""Properties that are worked out on first use, without a lock."""

import functools
from typing import Any, Self, TypeVar, overload

T = TypeVar("T")


class cached_property(functools.cached_property[T]):  # noqa: TID251
    """The standard `cached_property` as it is from Python 3.12 on.

    That of 3.11 holds one lock for all instances while it computes. The event loop would wait for that lock
    whenever a thread reads the database under it.
    """

    @overload
    def __get__(self, instance: None, owner: type[Any] | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type[Any] | None = None) -> T: ...
    def __get__(self, instance: object, owner: type[Any] | None = None) -> Self | T:
        if instance is None:
            return self
        assert self.attrname
        value = vars(instance)[self.attrname] = self.func(instance)
        return value
