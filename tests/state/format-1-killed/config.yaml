alerts:
  drop: {reference: reference.csv}
  floor: {value: 0.7, window: 10m}
join: {wait: 2h}
state: {checkpoint_every: 1h}
windows: [10m, 24h, 500 events]
