"""From the maps of a tile to single objects. Coordinates are map pixels, with the first pixel from 0 to 1."""
