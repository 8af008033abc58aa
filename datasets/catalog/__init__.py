"""The public data sets that load by name: their declarations, downloads and local copies."""
