"""The functions that steps execute, and the construction of steps."""
