kafka:
  brokers: [kafka:9092]
  topics: [predictions]
alerts:
  floor: {value: 0.7, window: 5m}
