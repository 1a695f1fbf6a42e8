"""The planner over a World."""

from nvlink_webhook.fabric._inquiry import Inquiry
from nvlink_webhook.fabric._verdict import judge
from nvlink_webhook.placement._planner import plan_releases
from nvlink_webhook.placement._timers import timers_of_a_new_leader
from tests.harness.fabrics import START

WAIT = 30


class Leader:
    """Plans over one world, and applies each plan."""

    def __init__(self, world, wait=WAIT, now=START):
        self.world, self.wait, self.now = world, wait, now
        self.timers = timers_of_a_new_leader(world.fabric, now)

    def plan(self, after=0, **options):
        self.now += after
        self.last = plan_releases(self.world.fabric, self.world.sizes, self.timers, self.now, self.wait, **options)
        self.timers, self.world.fabric.kept = self.last.timers, self.last.kept
        return self.last.releases

    def step(self, after=1):
        """Notice what is new, let some seconds pass, and return the clique of each Job that is then released."""
        placed = {}
        for seconds in (0, after):
            releases = self.plan(seconds)
            self.world.apply(releases)
            for pod, clique in releases:
                assert placed.setdefault(pod.name.rpartition("-")[0], clique) == clique
        return placed

    def settle(self, after=1):
        """As `step`, for gangs whose Pods may go to several cliques."""
        for seconds in (0, after):
            self.world.apply(self.plan(seconds))

    def verdict(self, gang, **options):
        return judge(gang, self.world.fabric, self.world.sizes, Inquiry(self.now, **options))
