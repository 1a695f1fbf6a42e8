"""Watches over each gang and, with placement on, chooses its clique. The rules are in the package `placement`."""
