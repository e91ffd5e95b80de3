# Responses of the Open Inference Protocol v2, in its JSON form: KServe, Triton, MLServer.
where: "!inputs" # requests
fields:
  model: model_name
  version: model_version
  prediction: outputs[0] | tensor(data, shape)
