"""From a machine's vibration to a verdict. `watch.py` shows how the steps fit together."""
