"""Tools that reach the web: search, pages, places and weather."""
