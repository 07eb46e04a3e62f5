"""From a job's evidence to a diagnosis. No I/O."""
