"""Thin commands over `postmortem.api`."""
