"""The causal twin of a set of bearings (Madhavan, 2021)."""
