"""Spatial domain methods behind one interface. `registry` lists them, and `blocks` holds their shared code."""
