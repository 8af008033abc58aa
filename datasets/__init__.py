"""Samples and how to obtain them: data types, file readers, annotations, the catalog and the simulator."""
