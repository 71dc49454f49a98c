"""Arrays and tables in, arrays and tables out. Nothing here imports a JVM, a slide reader or shapely."""
