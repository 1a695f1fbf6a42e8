"""Where a Pod stands among its peers. A gang is cut into segments by this."""

from typing import NamedTuple

from nvlink_webhook.workloads.fields import count_in


class Ordinal(NamedTuple):
    """A Pod's number within a sequence of Pods. No segment has Pods of two sequences."""

    number: int | None
    """None for a Pod that has no number, and so can stand in for any other of its sequence."""
    sequence: str = ""
    """Empty where the gang has only one."""
    role: str = ""
    """Its template, where those of one sequence each number their Pods afresh, as a master and its workers do."""
    block: int = 0
    """Its Job, where one template makes several that each number their Pods afresh."""
    is_alone: bool = False
    """Whether no other Pod will come to its sequence."""
    group_size: int | None = None
    """For a leader or one of its workers, how many they are in all, with or without GPUs."""


def ordinal_in(text: str | None, sequence: str = "", role: str = "", block: int = 0) -> Ordinal | None:
    """The Ordinal for the number in a label or an annotation. None if that holds no number."""
    number = count_in(text)
    return None if number is None else Ordinal(number, sequence[:253], role, block)
