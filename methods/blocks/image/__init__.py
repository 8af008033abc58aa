"""Histology tiles, pretrained image encoders and the morphology features that they give."""
