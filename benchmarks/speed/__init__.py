"""Speed and size, side by side with other servers: `python -m benchmarks.speed`."""
