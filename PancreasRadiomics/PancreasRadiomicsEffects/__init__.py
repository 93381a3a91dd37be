"""What the extension adds to other modules: Segment Editor effects and a Segment Statistics plugin."""
