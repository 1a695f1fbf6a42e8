"""The root of our exceptions."""


class Error(Exception):
    """A failure whose message is all that a user needs. The command line prints it with no traceback."""
