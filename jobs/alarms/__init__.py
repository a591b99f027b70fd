"""The log of alarms, and telling people of them."""
