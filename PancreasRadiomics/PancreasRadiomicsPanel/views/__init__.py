"""What the panel adds to Slicer's slice, plot and table views."""
