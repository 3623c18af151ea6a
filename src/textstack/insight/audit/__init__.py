"""What is wrong with a labelled table. `findings` runs every check, and `alarms` the few that `train` shows."""
