"""Makes JSON that the API server accepts, and msgspec does not, readable.

The API server stores some fields as they came: a claim's opaque parameters, a schemaless spec, and managedFields.
They may be nested 10,000 levels deep, or hold text that is not Unicode. msgspec fails on the depth and on half of a
surrogate pair even in a field that it skips, so one such object would hide the whole page that it is on.
"""

import re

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
_UP_TO_A_BRACKET = re.compile(
    rb"""
    (?: [^"\[\]{}]++ | " (?: [^"\\]++ | \\. )*+ " )*+   # a bracket in a string does not count
    (?: (?P<opening> [\[{] ) | [\]}] )
    """,
    re.VERBOSE,
)


def repaired(body: bytes) -> bytes:
    """`body` with U+FFFD for whatever is not Unicode, and null for whatever is nested too deeply."""
    body = body.decode(errors="replace").encode()
    body = _ESCAPE.sub(lambda escape: rb"\ufffd" if escape["lone"] else escape[0], body)
    return _without_deep_values(body)


def _without_deep_values(body: bytes) -> bytes:
    kept = []
    depth = position = kept_from = 0
    while match := _UP_TO_A_BRACKET.match(body, position):
        position = match.end()
        if match["opening"]:
            depth += 1
            if depth == DEEPEST + 1:
                kept += [body[kept_from : position - 1], b"null"]
        else:
            depth -= 1
            if depth == DEEPEST:
                kept_from = position
    if depth <= DEEPEST:  # otherwise the body was cut off inside a value that we drop
        kept.append(body[kept_from:])
    return b"".join(kept)
