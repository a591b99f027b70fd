"""What the site file's checks need to know, in a module that is quick to import."""

THRESHOLD = 3.5  # standard deviations
MIN_SAMPLES = 256  # in a block
