"""The pipeline of a bearings asset."""
