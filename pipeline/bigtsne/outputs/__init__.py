"""What users take away from a run: files and pictures."""
