"""Cohort studies on tables of slides: their files, and the functions behind `trephine cohort`."""
