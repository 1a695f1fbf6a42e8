"""Certificates: issue them, rotate them, and serve whichever is current."""
