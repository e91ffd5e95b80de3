"""A model, all models, and the monitor. It is handed the time, and opens no file of its own."""
