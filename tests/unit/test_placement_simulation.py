"""The simulation of `make bench-placement`, and that its check can fail."""

import pytest

from benchmarks.placement import simulation, traffic
from nvlink_webhook.placement._choosing import Chooser
from nvlink_webhook.policy.cliques import Intent


@pytest.mark.parametrize("intent", [Intent.REQUIRED, Intent.PREFERRED])
def test_of_a_thousand_gangs_each_that_had_room_is_whole(intent):
    run = simulation.WithPlacement(traffic.seeded_jobs(seed=7, count=1000, load=0.9), intent)
    run.run()
    assert run.violations() == []
    assert len(run.had_room) == 1000 if intent is Intent.REQUIRED else 100 < len(run.had_room) < 1000


def test_a_planner_that_overlooks_a_rack_is_caught(monkeypatch):
    choose = Chooser.clique_for
    monkeypatch.setattr(Chooser, "clique_for", lambda self, gang, *_, **__: choose(self, gang, {"rack-0"}))
    run = simulation.WithPlacement(traffic.seeded_jobs(seed=7, count=100, load=0.9), Intent.REQUIRED)
    run.run()
    assert "had room, and stayed gated" in run.violations()[0]
