"""The module panel. Its sections display a `PanelSession` and delegate all computation to the logic."""
