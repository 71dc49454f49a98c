"""White cells in Romanowsky-stained smears: finding, outlining, measuring and typing them."""
