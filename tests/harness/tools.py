"""The repository's root, and the programs that the tests run."""

from hack.tools import ROOT, Unavailable, program

__all__ = ["ROOT", "Unavailable", "program"]
