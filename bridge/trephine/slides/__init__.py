"""Reading slides tile by tile."""
