"""Whether one name looks like a slip of the hand for another."""

import re
from functools import lru_cache

_TOP_LEVEL_DOMAIN = re.compile(r"\.(com|io|ai|org)(?=[/.])")
_PUNCTUATION = re.compile(r"[\W_]")
_SHORT, _LONG = 4, 12


@lru_cache(maxsize=4096)
def meant(written: str, known: tuple[str, ...]) -> str | None:
    """The known name that `written` is a slip for. None if it is a known name itself, or is close to none."""
    if written in known:
        return None
    for edits in range(3):
        for name in known:
            if _is_slip(_bare(written), _bare(name), edits):
                return name
    return None


def _bare(name: str) -> str:
    """The name without case, punctuation or the `.com` of a prefix, so that `nvidia/GPU` equals `nvidia.com/gpu`."""
    return _PUNCTUATION.sub("", _TOP_LEVEL_DOMAIN.sub("", name.lower()))


def _is_slip(written: str, name: str, edits: int) -> bool:
    """Whether `written` is a slip for `name` within `edits` edits. Only a long name allows two.

    In a short name, another letter makes another word: `cpu` is no slip for `gpu`.
    """
    if edits > (2 if len(name) >= _LONG else 1):
        return False
    if len(name) <= _SHORT and len(written) == len(name) and sorted(written) != sorted(name):
        return False
    return _within(written, name, edits)


def _within(one: str, other: str, edits: int) -> bool:
    """Whether the two are at most `edits` apart. An edit adds, drops or changes a letter, or swaps two neighbours."""
    if one == other:
        return True
    if not edits or abs(len(one) - len(other)) > edits:
        return False
    while one[:1] == other[:1]:
        one, other = one[1:], other[1:]
    rests = [(one[1:], other), (one, other[1:]), (one[1:], other[1:])]
    if one[:2] == other[:2][::-1]:
        rests.append((one[2:], other[2:]))
    return any(_within(*rest, edits - 1) for rest in rests)
