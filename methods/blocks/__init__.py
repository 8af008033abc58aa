"""Sparse building blocks that methods share. None of them allocates an array of shape (spots, spots)."""
