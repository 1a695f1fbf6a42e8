"""Read-only views of Kubernetes objects, the names of labels and annotations, and our codes. No I/O."""
