kafka:
  brokers: [kafka:9092]
  topics: [predictions]
events:
  argmax: [prediction]
  class_names: [apple, lemon, grape, melon, orange]
  attributes: [camera]
join: {wait: 26h}  # the shortest that the default rules fit
alerts:
  floor: {value: 0.7, window: 5m}
