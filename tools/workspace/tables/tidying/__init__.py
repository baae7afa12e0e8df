"""From a file as people save it to a table with named and typed columns."""
