"""Running the network over a slide, and turning its maps into objects."""
