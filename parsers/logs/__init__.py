"""What the lines of a log mean: tracebacks, and the messages of runtimes, launchers and hosts."""
