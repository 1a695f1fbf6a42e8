"""Where gangs land with placement off and on, what placement costs at scale, and what sharing a channel gains.

It fails if a promise is broken.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence

from benchmarks.measure import print_columns, progress
from benchmarks.placement import oracle, planner, rounds, scale, scripted, seats, sharing, simulation, tenants
from benchmarks.placement.oracle import Outcome, Result
from benchmarks.placement.scenario import seeded_rounds

PARTS = ["simulation", "rounds", "scale", "planner", "seats", "tenants", "sharing", "long"]


def share(answers: Sequence[bool]) -> str:
    return f"{sum(answers)} of {len(answers)}"


def tally(results: Sequence[Result]) -> dict[str, str]:
    gangs = [(result, gang) for result in results for gang in result.nodes]
    outcomes = Counter(result.outcome(gang) for result, gang in gangs)
    had_room = [result.outcome(gang) for result, gang in gangs if oracle.had_room_at_its_turn(result, gang)]
    return {outcome.value: str(outcomes[outcome]) for outcome in Outcome} | {
        "Whole, of those with room at their turn": share([each is Outcome.WHOLE for each in had_room]),
        "Whole, where a placement of all existed": share(oracle.whole_where_all_could_be(results)),
        "Replaced members that rejoined": share([each.rejoined for each in results if each.rejoined is not None]),
    }


def compare_settings(options: argparse.Namespace) -> list[str]:
    """Print the table, and return what the oracle objects to with placement on."""
    seeded, columns, violations = seeded_rounds(options.seed, options.rounds), {}, []
    with rounds.running_racks() as racks:
        for placement in options.placement:
            for scope in options.scope:
                title = f"Placement {placement}, {scope} scope"
                progress(title)
                results = rounds.play(racks, seeded, placement, scope, options.clique_wait)
                columns[title] = tally(results)
                if placement == "clique":
                    violations += [f"{title}: {each}" for each in oracle.violations(results)]
        played = {placement: scripted.play(racks, placement) for placement in options.placement}
    print_columns(columns)
    print_columns(
        {f"Placement {key}": {name: seen for name, (seen, _) in each.items()} for key, each in played.items()}
    )
    violations += [f"{name}: {seen}" for name, (seen, is_right) in played.get("clique", {}).items() if not is_right]
    return violations


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    add("--rounds", type=int, default=8, help="rounds of three gangs, for each setting")
    add("--seed", type=int, default=1, help="for the racks and the gangs")
    add("--placement", nargs="+", choices=["off", "clique"], default=["off", "clique"], help="for the rounds")
    add("--scope", nargs="+", choices=["namespace", "gang"], default=["namespace", "gang"], help="for the rounds")
    add("--clique-wait", type=int, default=3, help="seconds, for the rounds")
    add("--simulated-gangs", type=int, default=2000, help="for each load in the simulation")
    add("--nodes", type=int, default=2000, help="in the large cluster, and for seating alone")
    add("--pods", type=int, default=5000, help="in the large cluster")
    add("--gangs", type=int, default=50, help="that arrive in the large cluster")
    add("--planner-nodes", type=int, default=5000, help="for the planner alone")
    add("--churn", type=int, default=12, help="steps in which workloads are resized, for sharing")
    add("--long-churn", type=int, default=30, help="such steps, for the long run of sharing")
    add("--tenant-nodes", type=int, nargs="+", default=[200, 2000], help="the clusters in which tenants meet")
    add("--creations", type=int, default=100, help="Pods of each kind whose creation is timed, for sharing")
    options = parser.parse_args()
    if (
        min(options.nodes, options.planner_nodes) < 18
        or min(options.rounds, options.gangs, options.churn, options.long_churn) < 1
        or options.pods < 4
        or options.simulated_gangs < 100
    ):
        parser.error("it needs at least 18 nodes, 4 Pods, one round, one gang, one step and 100 simulated gangs")
    return options


def main() -> None:
    options = parse_options()
    violations = []
    for load in simulation.LOADS if "simulation" in options.only else ():
        columns, broken = simulation.measure(options.seed, options.simulated_gangs, load)
        print_columns(columns)
        violations += broken
    if "rounds" in options.only:
        violations += compare_settings(options)
    if "scale" in options.only:
        measured = scale.measure(options.nodes, options.pods, options.gangs)
        print_columns(measured.settings)
        print_columns(measured.neighbours)
        violations += measured.violations
    if "planner" in options.only:
        progress("the planner alone")
        print_columns({f"The planner alone, {options.planner_nodes:,} nodes": planner.measure(options.planner_nodes)})
    if "seats" in options.only:
        progress("seating alone")
        print_columns({f"Seating alone, {options.nodes:,} nodes": seats.measure(options.nodes)})
    for nodes in options.tenant_nodes if "tenants" in options.only else ():
        columns, broken = tenants.measure(nodes)
        print_columns(columns)
        violations += broken
    if "long" in options.only:
        print_columns(sharing.measure_long(options.seed, options.long_churn))
    if "sharing" in options.only:
        columns, use = sharing.measure(options.seed, options.churn, options.creations)
        print_columns(columns)
        if use < sharing.LEAST_USE:
            sys.exit(f"Sharing used less than {sharing.LEAST_USE:.0%} of the GPUs that the opt-out did.")
    if violations:
        sys.exit("\n".join(["Placement broke its promises:", *violations]))


if __name__ == "__main__":
    main()
