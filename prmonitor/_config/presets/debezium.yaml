# Labels from the changes to a table, with or without the schema-and-payload wrapper.
# Fields see the row's columns: those from before a delete, else those after the change.
root: (payload || @) | after || before
where: message() | (payload || @).op | @ != 't' && @ != 'm' # truncates, and log messages
fields:
  timestamp: message() | (payload || @).source.ts_ms
  deleted: message() | (payload || @).op == 'd'
  # Columns of these names would mean something else here.
  prediction: "`null`"
  count: "`null`"
time: {unit: ms}
