# SageMaker's data capture records and ground truth records, on one topic or two.
# Fields see the decoded payload as `output` or `truth`.
root: >-
  (captureData.endpointOutput || groundTruthData)
  | encoding == 'CSV' && from_csv(data) || ({
      text: encoding == 'BASE64' && from_base64(data) || data,
      json: encoding == 'JSON' || encoding == 'BASE64' && contains(observedContentType || '', 'json')
    } | !json && from_csv(text) || from_json(text))
  | {output: message().captureData && @, truth: message().groundTruthData && @}
fields:
  id: message().eventMetadata | inferenceId || eventId
  timestamp: message().eventMetadata.inferenceTime
  prediction: tensor(output.predictions[*].predicted_label || output.predictions || output)
  label: tensor(truth)
