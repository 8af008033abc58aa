"""Building blocks that every other part of the harness uses: hashes, steps, files and processes."""
