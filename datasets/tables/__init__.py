"""Parse text tables, Parquet files and workbooks, and join their rows to spots."""
