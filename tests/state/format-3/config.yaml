alerts: {floor: {value: 0.7, window: 500 events}, step: 1m}
events:
  attributes: [language]
  examples: true
  fields: {score: score, judge: judge}
join: {wait: 4h}
state: {checkpoint_every: 1h}
windows: [24h, 500 events, 3d]
