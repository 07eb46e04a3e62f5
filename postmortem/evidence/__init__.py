"""Walks the input, hands files to the parsers, and joins what they found into one job."""
