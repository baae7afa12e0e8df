"""Which process executes a ready run, and when. The runs table is the truth."""
