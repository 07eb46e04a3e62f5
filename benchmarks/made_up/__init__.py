"""Inputs of any size. In each job with a culprit, that is rank `CULPRIT`."""

CULPRIT = 2
