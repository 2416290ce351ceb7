"""What a field means, whichever source it comes from."""
