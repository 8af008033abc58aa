"""The pages of the report, and the figure and table files that they link to."""
