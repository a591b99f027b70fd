"""The pipeline of an actuator asset."""
