"""`prmonitor init`: `samples` reads the input, `guess` maps it, and `draft` writes the config."""
