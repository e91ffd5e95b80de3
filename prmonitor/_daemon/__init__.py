"""The long-running process: the engine, its sources and notifiers, and the HTTP server."""
