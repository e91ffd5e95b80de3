# Plain events as the data of CloudEvents, in binary mode (headers) or structured mode (envelope).
root: specversion && (data || from_json(from_base64(data_base64))) || @
fields:
  id: id || header('ce_id') || message().id
  timestamp: timestamp || header('ce_time') || message().specversion && message().time
