"""`status`: each namespace's flag and domains, and the Pods that predate a change of the flag."""
