"""The estimators that share a run's neighbours and P, and fit something other than one map to them."""
