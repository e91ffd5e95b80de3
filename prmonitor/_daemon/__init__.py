"""The long-running process: ingest loop, HTTP server and alert delivery."""
