"""Physics-informed models of an electro-mechanical actuator (Lai et al.)."""
