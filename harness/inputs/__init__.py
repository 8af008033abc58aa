"""The inputs of a run: plug-ins, methods with their parameters, and samples."""
