"""What searches of resampled rows agree on."""
