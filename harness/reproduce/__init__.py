"""The recomputation of a stored run, and its comparison with the original."""
