"""The expansion of a run's inputs into trials and steps."""
