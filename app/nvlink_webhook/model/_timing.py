"""The default times that the commands and the model both need."""

SETTLE = 30.0
"""Seconds without a new or newly bound Pod after which a gang is no longer taken to be starting."""
