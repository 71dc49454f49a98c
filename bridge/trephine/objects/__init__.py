"""Objects on a slide, and their GeoJSON form."""
