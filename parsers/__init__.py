"""One file a format: bytes in, findings out. A format is told by its content, never by a file's name."""
