events: {group_by: [country]}
windows: [1h, 1d, 300 events]
alerts: {step: 30s, floor: {value: 0.7, window: 300 events}}
join: {wait: 1h}
