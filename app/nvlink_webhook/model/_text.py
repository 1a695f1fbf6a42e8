"""The safe quoting of a user's text in a message."""


def printable(text: str) -> str:
    """Spell out control characters, which would act on a terminal and make the API server drop a warning."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quoted(text: str, limit: int = 64) -> str:
    return f'"{printable(text[:limit])}{"..." if len(text) > limit else ""}"'


def some(names: list[str], limit: int = 10) -> str:
    """Join the first `limit` names and count the rest, as in `a, b and 3 more`."""
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest
