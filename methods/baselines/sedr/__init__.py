"""SEDR (Xu et al., Genome Medicine 2024)."""
