"""The base of what the commands print."""

from msgspec import Struct


class Result(Struct, frozen=True, rename="camel"):
    """The fields of each subclass are the commands' JSON output, so they may be added to but not changed."""
