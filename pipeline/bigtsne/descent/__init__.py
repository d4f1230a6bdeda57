"""Gradient descent on the t-SNE cost. It knows P only as partitions that it can load."""
