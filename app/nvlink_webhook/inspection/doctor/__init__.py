"""`doctor`: what is wrong with the cluster, with our install, or with one Pod."""
