"""BASS (Li and Zhou, Genome Biology 2022)."""
