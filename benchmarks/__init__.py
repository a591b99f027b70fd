"""Speed and accuracy, measured beside the alternatives. See docs/figures.md."""
