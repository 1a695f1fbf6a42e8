"""A real control plane on loopback, with doubles for the kubelet and for NVIDIA's controller."""
