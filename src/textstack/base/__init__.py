"""What every other package stands on: errors, options, limits, workers, progress and atomic files."""
