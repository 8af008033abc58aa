"""Clustering of an embedding into K domains, and spatial refinement of the result."""
