"""Manifests from files, for `serve --config-dir` and `explain`."""
