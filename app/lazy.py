"""Properties that are worked out on first use, without a lock."""

import functools
from typing import Any, Self, TypeVar, overload

T = TypeVar("T")


class cached_property(functools.cached_property[T]):  # noqa: TID251
    """The standard `cached_property` as it is from Python 3.12 on.

    In 3.11 it holds one lock for all instances while it computes a value. The event loop would have to wait
    for that lock whenever a thread computes a property that reads the database.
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
