"""The state folder: checkpoints and the journal."""
