"""Finds secrets in text. The probe uses it too, so it needs only the standard library, on Python 3.8."""
