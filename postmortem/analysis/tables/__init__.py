"""What we know about frameworks, as data. A new framework is a new row and a test."""
