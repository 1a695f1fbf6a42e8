"""IMEX channels and NVLink affinity for Kubernetes GPU Pods."""

from nvlink_webhook import compat

compat.install()
