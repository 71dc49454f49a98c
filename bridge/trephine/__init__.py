"""Trephine measures H&E bone marrow biopsies inside a QuPath workflow."""
