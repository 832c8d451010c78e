"""Reports of a run, in Markdown and as one HTML page."""
