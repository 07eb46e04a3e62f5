"""The stored formats and their versions. Standard library only, Python 3.8 and up."""

VERSION = "0.1.0"
"""The release, which every capture records."""
