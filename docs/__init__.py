"""The manual, and what writes its tables of settings."""
