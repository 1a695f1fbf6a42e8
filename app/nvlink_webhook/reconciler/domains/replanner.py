"""Keeps a namespace's plan current by planning again only the parts that a change touches."""

from collections import Counter
from collections.abc import Container, Set

from nvlink_webhook.reconciler.domains.actions import Action
from nvlink_webhook.reconciler.domains.inventory import Inventory
from nvlink_webhook.reconciler.domains.observed import Stance
from nvlink_webhook.reconciler.domains.part_plan import PartPlan, Wish, plan_part
from nvlink_webhook.reconciler.domains.plan import DomainOptions, Plan, is_served, plan_namespace


class Replanner:
    """It decides nothing itself. It calls the same functions as `make_plan`, and remembers their results."""

    def __init__(self, inventory: Inventory, rules: DomainOptions) -> None:
        self.inventory = inventory
        self._rules = rules
        self._planned_for: tuple[Stance, bool] | None = None
        self._whole = Plan()
        self._parts: dict[str, PartPlan] = {}
        # The next four are views of `_parts`, by template, so that an update never goes through the parts at rest.
        self._actions: dict[str, list[Action]] = {}
        self._wishes: dict[str, Wish] = {}
        self._due: dict[str, float] = {}
        self._wanted: set[str] = set()
        self.timers: dict[str, float] = {}
        self.counts = Counter[str]()
        """What `Plan.counts` would give for the whole namespace."""

    @property
    def still_served(self) -> bool:
        return self._whole.still_served

    def update(self, stance: Stance, creating: Set[str], now: float) -> Plan:
        """Return every action that is outstanding, the reports that are new, and when to look again."""
        served = is_served(stance, self.inventory.created, self.still_served)
        touched = {template for template, due in self._due.items() if due <= now}
        if (stance, served) != self._planned_for:
            self.inventory.touch_all()
            touched.update(self._parts)
        touched |= self.inventory.take_touched()
        self._planned_for = None  # so that if this update fails, the next one plans every part

        fresh = {template: self._plan(template, stance, served, now) for template in touched}
        stale = [self._remove(template) for template in touched]
        for template, plan in fresh.items():
            self._add(template, plan, now)
        self._planned_for = (stance, served)

        wishes, created = self._wishes.values(), self.inventory.created
        whole = plan_namespace(stance, wishes, bool(self._wanted), created, creating, self._rules)
        posted = {event.key for each in (self._whole, *stale) for event in each.reports}
        self._whole = whole
        return Plan(
            actions=[*whole.actions, *(action for actions in self._actions.values() for action in actions)],
            reports=[event for each in (whole, *fresh.values()) for event in each.reports if event.key not in posted],
            revisit_in=min(self._due.values()) - now if self._due else None,
        )

    def keep_timers(self, kept: Container[str]) -> None:
        """Start every other wait again. A live read has shown that its cause did not last."""
        for template, plan in self._parts.items():
            for timer in plan.timers:
                if timer not in kept:
                    self.timers.pop(timer, None)
                    self._due[template] = float("-inf")

    def _plan(self, template: str, stance: Stance, served: bool, now: float) -> PartPlan:
        part = self.inventory.part(template, brief=stance.wants_default)
        return plan_part(part, stance, served, self.timers, now, self._rules) if part else PartPlan()

    def _remove(self, template: str) -> PartPlan:
        plan = self._parts.pop(template, None) or PartPlan()
        self._actions.pop(template, None)
        self._wishes.pop(template, None)
        self._due.pop(template, None)
        self._wanted.discard(template)
        for timer in plan.timers:
            self.timers.pop(timer, None)
        self.counts.subtract(plan.counts())
        return plan

    def _add(self, template: str, plan: PartPlan, now: float) -> None:
        if plan == PartPlan():
            return
        self._parts[template] = plan
        if plan.actions:
            self._actions[template] = plan.actions
        if plan.wish:
            self._wishes[template] = plan.wish
        if plan.revisit_in is not None:
            self._due[template] = now + plan.revisit_in
        if plan.wanted:
            self._wanted.add(template)
        self.timers |= plan.timers
        self.counts.update(plan.counts())
