"""The methods paragraph and the references of a run."""
