"""Makes JSON that the API server accepts, and msgspec does not, readable.

The API server stores some fields as they came: a claim's opaque parameters, a schemaless spec, and managedFields.
They may be nested 10,000 levels deep, or hold text that is not Unicode. msgspec fails on the depth and on half of a
surrogate pair even in a field that it skips, so one such object would hide the whole page that it is on.

Repairing a megabyte of brackets takes half a second, and any tenant can store one. So a process that serves others
repairs in a thread.
"""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

DEEPEST = 64
"""The levels of nesting to keep. Every field that we read lies well above this."""

_ESCAPE = re.compile(
    rb"""
    \\\\                                 # an escaped backslash, which starts no escape
    | \\ud[89ab]\w\w \\ud[c-f]\w\w       # a surrogate pair
    | (?P<lone> \\ud[89a-f]\w\w )
    """,
    re.VERBOSE | re.IGNORECASE,
)
# No other thread runs during a match, so one match passes over a limited number of strings.
_UP_TO_A_BRACKET = re.compile(
    rb"""
    (?: [^"\[\]{}]++ | " (?: [^"\\]++ | \\. )*+ " ){0,1000}+   # a bracket in a string does not count
    (?: (?P<opening> [\[{] ) | (?P<closing> [\]}] ) )?
    """,
    re.VERBOSE,
)
_THREAD = ThreadPoolExecutor(1, "repair")


async def repaired_in_thread(body: bytes) -> bytes:
    return await asyncio.get_running_loop().run_in_executor(_THREAD, repaired, body)


def as_utf8(body: bytes) -> bytes:
    """`body` with U+FFFD for whatever is not UTF-8. This is the only quick step of a repair."""
    return body if body.isascii() else body.decode(errors="replace").encode()


def repaired(body: bytes) -> bytes:
    """`body` with U+FFFD for whatever is not Unicode, and null for whatever is nested too deeply."""
    body = _ESCAPE.sub(lambda escape: rb"\ufffd" if escape["lone"] else escape[0], as_utf8(body))
    return _without_deep_values(body)


def _without_deep_values(body: bytes) -> bytes:
    kept = []
    depth = position = kept_from = 0
    while (match := _UP_TO_A_BRACKET.match(body, position)) and match.end() > position:
        position = match.end()
        if match["opening"]:
            depth += 1
            if depth == DEEPEST + 1:
                kept += [body[kept_from : position - 1], b"null"]
        elif match["closing"]:
            depth -= 1
            if depth == DEEPEST:
                kept_from = position
    if depth <= DEEPEST:  # otherwise the body was cut off inside a value that we drop
        kept.append(body[kept_from:])
    return b"".join(kept)
