"""The tools, a folder for each kind, and the contract that they keep with the graph."""
