# For a cluster run by NVIDIA Cloud Functions: decide as NVCA does. See docs/nvca.md.
webhook:
  requireConfig: true
  cpuPodAffinity: auto
