"""Redacts and renders a diagnosis. No reasoning."""
