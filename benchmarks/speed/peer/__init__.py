"""The peer: Ultralytics' own trainer and validator, as a competent user would run them on our models."""
