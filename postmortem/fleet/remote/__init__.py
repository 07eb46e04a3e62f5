"""What runs on each host beside the probe. Like the probe, it needs only Python 3.8 and its standard library."""
