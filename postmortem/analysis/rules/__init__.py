"""The rules of the verdict on a job that was looked at. Each is a pure function that may decline."""
