"""The labels and histology images of a sample: from its own columns and `uns`, or from sidecar files."""
