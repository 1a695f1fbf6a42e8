"""The default times that the commands and the model both need, and the reading of a timestamp."""

from datetime import datetime

SETTLE = 30.0
"""Seconds without a new or newly bound Pod after which a gang is no longer taken to be starting."""


def seconds(timestamp: str | None) -> float:
    """A timestamp of the API server's in seconds since 1970, or 0 if there is none."""
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0
