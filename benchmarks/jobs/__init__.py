"""Whole jobs, measured by what they cost and what they find, with no language model."""
