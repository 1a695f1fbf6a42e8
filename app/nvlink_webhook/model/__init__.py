"""Views of Kubernetes objects, the names that others and we define, and our codes. No I/O."""
