"""The parts of a diagnosis besides the verdict."""
