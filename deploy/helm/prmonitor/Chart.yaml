apiVersion: v2
name: prmonitor
description: Per-class precision and recall of classifiers in production, from Kafka to Prometheus
type: application
version: 0.3.0
appVersion: 0.3.0
