"""Files as batches of events. `inputs` is the way in; each format has a module."""
