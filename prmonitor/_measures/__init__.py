"""What is added up from events."""
