"""The chart, rendered by the same code that writes manifests/install.yaml."""

from hack.manifests import CHART, INSTALL, NAME, install_yaml, render, template

__all__ = ["CHART", "INSTALL", "NAME", "install_yaml", "render", "template"]
