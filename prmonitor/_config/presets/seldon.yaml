# Responses and feedback from the Kafka payload logger of Seldon Core 1, in the Seldon protocol.
# - If `truth` holds indexes or one-hot rows without `names`, set `class_names`.
# - Where deployments share a node name: `model: header('inferenceservicename')`.
where: header('type') != 'io.seldon.serving.inference.request'
fields:
  # Feedback gets a new request id, unless its sender repeats the response's Seldon-Puid.
  id: response.meta.puid || header('requestid') || meta.puid
  model: header('modelid')
  version: header('endpoint')
  prediction: (data || response.data) | tensor(ndarray || tensor.values, tensor.shape)
  label: truth.data | tensor(ndarray || tensor.values, tensor.shape)
  # A model that names no classes reports t:0, t:1 and so on.
  class_names: (data.names || response.data.names || truth.data.names) | [0] != 't:0' && @
