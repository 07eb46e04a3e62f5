"""Reads text of any size and kind: skips what no scanner wants, and hands the rest over as clean lines."""
