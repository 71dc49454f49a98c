"""Simulated slides, and the demo that runs on them."""
