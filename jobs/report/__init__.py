"""The morning report, and its plots."""
