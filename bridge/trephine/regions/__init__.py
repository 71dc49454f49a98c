"""Which parts of a slide are measured."""
