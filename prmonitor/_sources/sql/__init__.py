"""A table or query, polled by a cursor column."""
