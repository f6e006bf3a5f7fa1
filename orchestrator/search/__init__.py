"""Choosing points, cutting them short, and reading what a search found. Nothing here trains or stores."""
