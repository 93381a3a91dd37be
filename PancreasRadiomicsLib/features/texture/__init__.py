"""Feature classes computed from texture matrices."""
