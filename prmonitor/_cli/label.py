"""`prmonitor label`: sends a daemon the labels in a queue's sheet."""

import sys
from argparse import ArgumentParser, Namespace
from typing import Any

import msgspec

from prmonitor._cli import remote
from prmonitor._errors import InputError
from prmonitor._offline.commands import opened, rejections
from prmonitor._offline.request import QueueRequest
from prmonitor._views.terminal import count


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a queue, with some labels filled in")
    remote.add_arguments(parser, replicas=True)
    parser.add_argument("--encoding", help="such as cp1252 or cp932 (default: Unicode)")


def run(given: Namespace) -> int:
    request = QueueRequest.of(given.file, {"encoding": given.encoding, "prediction": ""})
    with opened(request, timed=False, examples=False) as inputs:
        labels = [
            {"id": id_, "label": batch.classes[code]}
            for batch in inputs.batches()
            if batch.id is not None
            for id_, code in zip(batch.id.tolist(), batch.actual.tolist(), strict=True)
        ]
    for remark in rejections(inputs.rejects, inputs.rejected):
        print(f"prmonitor: {remark}", file=sys.stderr)
    if not labels:
        raise InputError("no row has a label yet")

    def words(answer: Any) -> str:
        took = f"took {count(answer['accepted'], 'label')}"
        if errors := answer["errors"]:
            return f"{took}, and rejected {answer['rejected']:,}: {errors[0]['detail']}"
        return took

    body = msgspec.json.encode(labels)
    return remote.tell_replicas(given, "POST", "/api/v1/labels", words, body)
