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
    """Case, punctuation and the `.com` of a prefix count as no edit, so `nvidia/GPU` is `nvidia.com/gpu`."""
    return _PUNCTUATION.sub("", _TOP_LEVEL_DOMAIN.sub("", name.lower()))


def _is_slip(written: str, name: str, edits: int) -> bool:
    """A long name allows two edits. In a short one, another letter makes another word: `cpu` is no slip for `gpu`."""
    if edits > (2 if len(name) >= _LONG else 1):
        return False
    if len(name) <= _SHORT and len(written) == len(name) and sorted(written) != sorted(name):
        return False
    return _within(written, name, edits)


def _within(one: str, other: str, edits: int) -> bool:
    """An edit adds, drops or changes a letter, or swaps two neighbours."""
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
