"""What a YAML scalar means to kubectl, which follows neither YAML 1.1, as PyYAML does, nor YAML 1.2.

`y` and `off` are booleans, `017` and `0o17` are 15, and `1e3` is 1000. A time of day or a date stays text.
"""

import base64
import math
import re
from functools import lru_cache

Scalar = str | int | float | bool | None

_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_STANDARD = "tag:yaml.org,2002:"
_TYPES_OF_TAG = {"bool": (bool,), "int": (int,), "float": (int, float), "null": (type(None),)}


@lru_cache(maxsize=4096)  # this also lets the many repeats of a key share one string
def plain(text: str) -> Scalar:
    """The value of a scalar with no quotes and no tag. Raises ValueError for one that JSON cannot hold."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if _NOT_FINITE.fullmatch(text):
        raise ValueError("is infinite or not a number; put it in quotes")
    digits = text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        value = int(digits, 8 if integer["octal"] else 0)
        if -(2**63) <= value < 2**64:
            return value
    if _FLOAT.fullmatch(digits) and not text.startswith("._") and math.isfinite(float(digits)):
        return number(digits)
    return text


def tagged(tag: str, text: str) -> Scalar:
    """The value of a scalar with a tag. Raises ValueError if the text does not fit the tag.

    With a tag that kubectl does not know, it stays text.
    """
    name = tag.removeprefix(_STANDARD)
    if name == "binary":
        try:
            return base64.b64decode(text.replace("\n", ""), validate=True).decode(errors="replace")
        except ValueError:
            raise ValueError("does not fit its tag !!binary") from None
    if name not in _TYPES_OF_TAG:
        return text
    value = plain(text)
    if type(value) not in _TYPES_OF_TAG[name]:
        raise ValueError(f"does not fit its tag !!{name}")
    return value


def number(text: str) -> int | float:
    """The number in `text`. A whole one is an int, as kubectl sends it, so `replicas: 2.0` is valid."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**63 else value


def as_key(value: int | float | bool) -> str:
    """The value as a key in JSON, which must be text. As in kubectl, the key `on` becomes `true`."""
    return str(value).lower()
