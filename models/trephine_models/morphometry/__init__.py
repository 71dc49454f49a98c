"""Measurements of objects, and their summaries per region."""
