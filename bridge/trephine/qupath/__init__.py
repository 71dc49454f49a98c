"""Driving QuPath from Python. Java starts only when something here needs it."""
