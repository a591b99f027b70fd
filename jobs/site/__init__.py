"""The site file: its keys, reading it, and writing a first one."""
