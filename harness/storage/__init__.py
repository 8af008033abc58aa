"""The result store and the feature cache."""
