"""The detector and block interfaces, the two-stream frame, and one file a method."""
