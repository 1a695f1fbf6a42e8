"""An addition: choosing a clique for each gang. The core does not import it.

The webhook gates a gang's Pods (`policy/rules.py`). `_planner` is the pure rule for which of them to release, and to
which clique. `cli` joins this package to the core in three places: `reconcile` runs `PlacementController`, `ungate`
runs `_ungating`, and the reports ask `_reports`. The controller also runs with placement off, to release gated Pods.
"""
