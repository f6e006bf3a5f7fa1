"""From a detector to its scores, size and latency."""
