"""An addition: one channel for several small Pods. The core does not import it.

A *share* is a ResourceClaim that several Pods name, and a Pod's place in one is its *seat*. `_rules` says which Pods
may have a seat. There are two ways to one:

- **By ordinal** (`_ordinals`). The seat of a gang's Pod follows from its number, so it cannot go wrong.
- **From the pool** (`_pool`), for all other Pods. `_seating` chooses the seat by `_share_plan`, and `_ledger` records
  it until the Pod appears. That can go wrong, and `_reseating` then has the Pod replaced.

`cli` joins this package to the rest in these places:

- `serve` hands `Seats` to the webhook, as the last step of each decision.
- `reconcile` runs `ShareController` and `Lookout`, also with sharing off, for the shares that remain.
- Placement gets `STEERING`, which keeps each share to a node that holds it.
- The reports get the functions in `_reports`.
"""
