"""Tasks for later: reading when they are due, and the tools that make and cancel them."""
