# For a cluster run by NVIDIA Cloud Functions: decide as NVCA does. See docs/nvca.md.
followMiniservices: true
webhook:
  requireConfig: true
  cpuPodAffinity: auto
