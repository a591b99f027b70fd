"""From a source of recordings into the archive."""
