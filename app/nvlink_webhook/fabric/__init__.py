"""The one model of the cluster: nodes, what they hold, gangs and their health. It does no I/O, and is always on.

Every report, Event, metric and planner asks this package. Start reading at `Fabric` in `_index.py`.
"""
