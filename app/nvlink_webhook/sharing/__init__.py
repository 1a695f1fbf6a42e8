"""An addition: one channel for several small Pods. The core does not import it.

A *share* is a ResourceClaim that several Pods name, and a Pod's place in one is its *seat*. `_rules` says which Pods
may have a seat, and `_seating` which one. `cli` joins this package to the rest in these places:

- `serve` hands `Seats` to the webhook, as the last step of each decision.
- `reconcile` runs `ShareController`, also with sharing off, so that the remaining shares are removed.
- Placement gets `STEERING`, which keeps each share to a node that holds it.
- The reports get the functions in `_reports`.
"""
