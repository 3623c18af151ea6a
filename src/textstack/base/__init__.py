"""What every other package stands on: errors, workers, progress, atomic files and stored objects."""
