"""The alert rules, one a file."""
