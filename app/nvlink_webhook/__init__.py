"""IMEX channels and NVLink affinity for Kubernetes GPU Pods."""
