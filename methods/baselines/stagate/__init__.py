"""STAGATE (Dong and Zhang, Nature Communications 2022)."""
