"""Turns the bytes of messages into a checked batch of events. Start at `decoder`.

A message passes through three steps:

1. `framing` reads Avro and Protobuf into the values that JSON would hold.
2. `mapping` parses JSON, and draws each field's raw value from it.
3. `build` splits lists, chooses classes from scores, checks every value, and makes the batch.
"""
