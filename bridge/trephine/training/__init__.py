"""Training and judging models on a lab’s own labels."""
