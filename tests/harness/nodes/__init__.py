"""Real kubelets under a real control plane, with doubles of NVIDIA's driver. `make test-nodes` runs them."""
