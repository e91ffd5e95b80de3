"""The Spark job: raw events in from Kafka, counts out to a topic that a daemon reads."""
