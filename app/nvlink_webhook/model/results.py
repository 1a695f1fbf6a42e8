"""The base of what the commands print."""

from msgspec import Struct


class Result(Struct, frozen=True, rename="camel"):
    """The base of a report's types.

    A subclass's fields are the commands' JSON output. Add fields freely, but never rename or remove one.
    """
