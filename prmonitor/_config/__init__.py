"""The config file: its shape, and how it is read."""
