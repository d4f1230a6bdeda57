"""The pipeline: ingest, partition, neighbors, affinities, optimize and finish."""
