"""What is wrong with a labelled table. `findings` runs every check, and `alarms` those of `train`."""
