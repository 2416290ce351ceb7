"""What a live engine leaves in its state folder, and the way from there back to an engine."""
