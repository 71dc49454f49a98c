"""Analysing and measuring slides. `slide.analyze_slide` is the place to start reading."""
