"""A map in a browser. BokehJS pans, zooms and selects; this process draws each view, so no rows go to the page."""
