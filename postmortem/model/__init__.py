"""Plain typed data: the evidence and the diagnosis. Imports nothing of ours."""
