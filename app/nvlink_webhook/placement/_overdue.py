"""For `doctor`: the gated Pods that a working reconciler would have released."""

import math

from nvlink_webhook.fabric._gangs import Gang
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._sizes import Sizes
from nvlink_webhook.placement._planner import gangs_in_play, plan_releases, timers_of_a_new_leader, volumes_to_read
from nvlink_webhook.placement._steering import CliqueAdvice


def overdue_pods(fabric: Fabric, sizes: Sizes, now: float, advice: type[CliqueAdvice]) -> list[PodRecord]:
    """The Pods that a new leader would release at once.

    No Pod records when its wait for a clique began, so the wait is taken to have all its time left.
    """
    timers, in_doubt = timers_of_a_new_leader(fabric, now), set()
    for key in gangs_in_play(fabric, timers):
        timers.held_since[key] = now - 1  # long enough ago that it no longer waits for gangs made with it
        gang = Gang(fabric.placeable[key].values(), fabric, sizes)
        # The reconciler may know what this user may not read.
        if any(sizes.get(owner) is None for owner in gang.owners) or volumes_to_read(gang):
            in_doubt.add(key)
    plan = plan_releases(fabric, sizes, timers, now, math.inf, unsized=in_doubt, advice=advice)
    return [each.pod for each in plan.releases]
