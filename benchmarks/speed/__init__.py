"""Us against stock Ultralytics on Ray Tune, side by side. docs/speed.md has the method."""
