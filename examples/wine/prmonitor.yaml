http:
  listen: 127.0.0.1:${PORT}
events:
  attributes: [lab] # searched for where a fall lies
  examples: true # keep the ids of recent errors
join: { wait: 1h }
sql:
  - name: tastings
    url: sqlite:///${DATABASE}
    table: tastings
    cursor: tasted_at
    every: 1s
    fields: { id: bottle, label: cultivar }
