"""Runs on the stuck host and writes a dump folder. It records and never judges. Standard library only."""
