"""Files as SQL tables, and charts of them. They are read and queried in a child process."""
