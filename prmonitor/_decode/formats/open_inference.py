"""The Open Inference Protocol's `ModelInferResponse`, in the shape of the protocol's JSON."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from numpy.typing import NDArray

from prmonitor._decode.messages import Refused

RESPONSE, PARAMETER = "inference.ModelInferResponse", "inference.InferParameter"
# Each message's fields, numbered from 1 in this order. A star marks a repeated one.
_MESSAGES = {
    "ModelInferResponse": "model_name:string model_version:string id:string "
    "parameters:*ParametersEntry outputs:*InferOutputTensor raw_output_contents:*bytes",
    "InferOutputTensor": "name:string datatype:string shape:*int64 "
    "parameters:*ParametersEntry contents:InferTensorContents",
    "InferTensorContents": "bool_contents:*bool int_contents:*int32 int64_contents:*int64 "
    "uint_contents:*uint32 uint64_contents:*uint64 fp32_contents:*float fp64_contents:*double "
    "bytes_contents:*bytes",
    "InferParameter": "bool_param:bool int64_param:int64 string_param:string "
    "double_param:double uint64_param:uint64",
    "ParametersEntry": "key:string value:InferParameter",
}
_RAW_TYPES = {"BOOL": "?", "FP16": "<f2", "BF16": "<u2", "FP32": "<f4", "FP64": "<f8"} | {
    f"{name}{8 * size}": f"<{letter}{size}"
    for name, letter in (("INT", "i"), ("UINT", "u"))
    for size in (1, 2, 4, 8)
}


def schema() -> FileDescriptorProto:
    """In proto2, which has the same encoding, and leaves what was not sent null."""
    file = FileDescriptorProto(name="open_inference.proto", package="inference")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        message.options.map_entry = name.endswith("Entry")
        for number, text in enumerate(fields.split(), 1):
            key, kind = text.replace("*", "").split(":")
            label = "LABEL_REPEATED" if "*" in text else "LABEL_OPTIONAL"
            field = message.field.add(name=key, number=number, label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".inference.{kind}"
            else:
                field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}")
    return file


def as_in_json(response: Any, values: dict[str, Any], spend: Callable[[int], None]) -> Any:
    """Gives each output its `data`. `spend` is told of values before they are built."""
    raw, outputs = response.raw_output_contents, values["outputs"] or []
    if raw and len(raw) != len(outputs):
        raise Refused("malformed", f"{len(raw)} raw_output_contents for {len(outputs)} outputs")
    for index, (output, tensor) in enumerate(zip(outputs, response.outputs, strict=True)):
        contents = output.pop("contents") or {}
        if raw:
            output["data"] = _unpacked(raw[index], tensor.datatype, spend)
        elif contents.get("bytes_contents"):
            output["data"] = list(map(_text, tensor.contents.bytes_contents))
        else:
            output["data"] = next(filter(None, contents.values()), [])
    del values["raw_output_contents"]
    return values


def widened(numbers: NDArray[np.float32]) -> Any:
    """As a list in which 0.7 is 0.7, and not 0.69999999, which a threshold of 0.7 would miss."""
    with np.errstate(all="ignore"):
        short = numbers.astype(float).round(6)
        return np.where(short.astype(np.float32) == numbers, short, numbers).tolist()


def _unpacked(raw: bytes, datatype: str, spend: Callable[[int], None]) -> Any:
    if datatype == "BYTES":
        return list(_texts(raw, spend))
    if datatype not in _RAW_TYPES or len(raw) % np.dtype(_RAW_TYPES[datatype]).itemsize:
        raise Refused("malformed", f"{len(raw):,} raw bytes are no tensor of {datatype[:20]!r}")
    numbers = np.frombuffer(raw, _RAW_TYPES[datatype])
    spend(len(numbers))
    if datatype == "BF16":  # the upper half of a float
        return (numbers.astype(np.uint32) << 16).view(np.float32).tolist()
    return widened(numbers) if datatype == "FP32" else numbers.tolist()


def _texts(raw: bytes, spend: Callable[[int], None]) -> Iterator[str]:
    """Each follows its length, in four bytes."""
    end = 0
    while end < len(raw):
        spend(1)
        start, end = end + 4, end + 4 + int.from_bytes(raw[end : end + 4], "little")
        if end > len(raw):
            raise Refused("malformed", "an item of a raw BYTES tensor is cut short")
        yield _text(raw[start:end])


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")  # another output may be an image
