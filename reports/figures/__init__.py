"""Spatial maps as pixel arrays, and charts as Matplotlib figures."""
