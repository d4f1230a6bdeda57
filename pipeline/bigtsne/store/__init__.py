"""The run on disk, in memory or on S3: its layout, commit records and lease."""
