"""Image series: their listing, selection, stacking and values."""
