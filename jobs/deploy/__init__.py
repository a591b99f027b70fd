"""Running somewhere else, or every night."""
