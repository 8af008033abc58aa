"""The files and MLflow runs that are generated from the result store."""
