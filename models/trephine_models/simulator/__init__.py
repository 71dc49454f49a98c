"""A seeded simulator of H&E marrow, with exact labels. It tests code; it is no evidence of accuracy."""
