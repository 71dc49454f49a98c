"""Measurements, computed once, from the objects, whoever made them."""
