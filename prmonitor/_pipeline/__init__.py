"""The flow from a batch to a snapshot. It is handed the time, and opens no file of its own."""
