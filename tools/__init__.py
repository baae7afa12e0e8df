"""The tools, one module to an outside system."""
