"""One module for each part of the benchmark that can be run alone."""
