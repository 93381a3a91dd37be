"""Quality checks of images and masks."""
