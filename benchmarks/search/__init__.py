"""Search strategies, replayed against recorded learning curves."""
