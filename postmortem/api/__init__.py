"""Joins the layers into collect, diagnose, render and bundle."""

from postmortem.schema import VERSION

__all__ = ["VERSION"]
