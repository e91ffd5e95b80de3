# The CloudEvents of KServe's inference logger, in either mode, with v1 or v2 bodies.
# - To choose a key of v1 objects: `prediction: predictions[*].label`.
# - To choose among v2 outputs, see open-inference.yaml.
root: specversion && (data || from_json(from_base64(data_base64))) || @
# A request has the same id as its response.
where: (header('ce_type') || message().type) == 'org.kubeflow.serving.inference.response'
fields:
  id: header('ce_id') || message().id
  timestamp: header('ce_time') || message().time
  model: header('ce_inferenceservicename') || message().inferenceservicename || model_name
  version: model_version
  prediction: tensor(predictions) || (outputs[0] | tensor(data, shape))
