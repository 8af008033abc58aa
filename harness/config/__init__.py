"""The settings of a suite, and their loading from YAML files and flags."""
