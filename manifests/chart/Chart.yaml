apiVersion: v2
name: nvlink-webhook
description: Gives GPU Pods an IMEX channel and NVLink affinity, and manages their ComputeDomains
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.32.0-0"
