"""Where messages come from: Kafka and files."""
