# Responses of the Open Inference Protocol v2: KServe, Triton, MLServer, Seldon Core 2.
# - To choose an output: `prediction: outputs[?name == 'scores'] | [0] | tensor(data, shape)`.
# - A shape of [3] is three events. If it is one vector: `prediction: tensor([outputs[0].data])`.
# - In Protobuf a request cannot be told from a response, so leave out Seldon's `.inputs` topics.
# - If responses have no id: `id: key()`.
protobuf: {message: inference.ModelInferResponse}
where: "!inputs" # requests
fields:
  model: model_name
  version: model_version
  prediction: outputs[0] | tensor(data, shape)
