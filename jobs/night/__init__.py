"""A run: each asset's night, and the status that it leaves."""
