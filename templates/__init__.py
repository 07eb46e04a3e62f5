"""The page: its templates, style sheet and script."""
