"""`explain`: what the Pods of some manifests will get."""
