"""The report's figures, drawn with Matplotlib and without a display."""
