"""Old signatures of released functions whose replacements are called differently."""

from collections.abc import Mapping
from dataclasses import replace

from nvlink_webhook.compat import _domains
from nvlink_webhook.reconciler.domains._plan_types import DomainOptions
from nvlink_webhook.reconciler.domains.observed import Observed


def make_plan(observed: Observed, timers: Mapping[str, float], now: float, rules: DomainOptions) -> _domains.Plan:
    """Old callers pass only the timers from one plan to the next, so `still_served` is stored as a timer."""
    made = _domains.make_plan(replace(observed, was_served="unenrolled" in timers), timers, now, rules)
    if made.still_served:
        made.timers["unenrolled"] = timers.get("unenrolled", now)
    return made
