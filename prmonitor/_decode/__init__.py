"""Messages in, batches of events out."""
