# Responses of the Open Inference Protocol v2: KServe, Triton, MLServer, Seldon Core 2.
protobuf: {message: inference.ModelInferResponse}
where: "!inputs" # requests
fields:
  model: model_name
  version: model_version
  prediction: outputs[0] | tensor(data, shape)
