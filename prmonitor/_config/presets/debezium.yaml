# Labels from the changes to a table or collection, with or without the schema-and-payload wrapper,
# or flattened by ExtractNewRecordState.
# Fields see the row's columns: those from before a delete, else those after the change.
# - A delete must carry the id. On PostgreSQL, make it the primary key or set REPLICA IDENTITY FULL.
# - A row with a null label is rejected. To make it retract the label:
#   deleted: label == `null` || (message() | (payload || @).op == 'd')
root: (payload.op || schema.type) && payload || @ | op && from_json(after || before) || @
where: message() | (payload || @).op | @ != 't' && @ != 'm' # truncates, and log messages
fields:
  # MongoDB writes ids in extended JSON, and a delete has its id only in the key.
  id: >-
    id || (_id || source.connector == 'mongodb' && from_json(from_json(key()) | (payload || @).id)
    || `null` | "$oid" || "$numberLong" || @)
  # A snapshot has no time in the database.
  timestamp: >-
    (message() | payload || @ | op && (source.ts_ms != `0` && source.ts_ms || ts_ms))
    || __source_ts_ms != `0` && __source_ts_ms || __ts_ms
  deleted: (message() | (payload || @).op == 'd') || __op == 'd' || __deleted
  # Columns of these names would mean something else here.
  prediction: "`null`"
  count: "`null`"
time: {unit: ms}
