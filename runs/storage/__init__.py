"""Tables, the value format and the checkpointer, written once for both databases."""
