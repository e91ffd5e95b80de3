# SageMaker's data capture records and ground truth records, on one topic or two.
# Fields see the decoded payload as `output` or `truth`, as in `prediction: output.label`.
# Each CSV line is one event. Records name no model, so give a constant.
root: >-
  (captureData.endpointOutput || groundTruthData)
  | encoding == 'CSV' && from_csv(data) || ({
      text: encoding == 'BASE64' && from_base64(data) || data,
      json: encoding == 'JSON' || encoding == 'BASE64' && contains(observedContentType || '', 'json')
    } | text && !(json || starts_with(text, '{') || starts_with(text, '[')) && from_csv(text)
    || from_json(text))
  | {output: message().captureData && @, truth: message().groundTruthData && @}
fields:
  id: message().eventMetadata | inferenceId || eventId
  timestamp: message().eventMetadata.inferenceTime
  prediction: >-
    tensor(output.predictions[*].predicted_label || output.predictions
    || output[0].predicted_label != `null` && output[*].predicted_label
    || not_null(output.predicted_label, output))
  label: tensor(truth)
