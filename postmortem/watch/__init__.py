"""Wraps or samples a running job, and calls back when it stalls or dies. Standard library only, Python 3.8 and up."""
