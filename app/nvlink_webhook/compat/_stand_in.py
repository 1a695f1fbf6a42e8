"""Keeps a class's old constructor, where today's class cannot be subclassed to that end."""

import inspect
from collections.abc import Callable
from typing import Any


def stand_in_for(today: type) -> Callable[[Callable[..., Any]], Any]:
    """Turn a function that builds a `today` into a class that looks like `today` in every other way."""

    def decorate(build: Callable[..., Any]) -> Any:
        class StandIn(type):
            def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
                return build(*arguments, **keywords)

            def __instancecheck__(cls, instance: object) -> bool:
                return isinstance(instance, today)

            def __getattr__(cls, name: str) -> Any:
                return getattr(today, name)

        return StandIn(build.__name__, (), {"__module__": build.__module__, "__signature__": inspect.signature(build)})

    return decorate
