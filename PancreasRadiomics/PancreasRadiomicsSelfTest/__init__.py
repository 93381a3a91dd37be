"""The tests that Slicer runs from its Self Tests module. They download no data."""
