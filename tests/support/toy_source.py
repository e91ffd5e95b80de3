"""A source from outside the package: the lines of the file that the key `toy` names."""

import sys
from pathlib import Path

import numpy as np

from prmonitor._cli.main import main
from prmonitor._clock import wall_time
from prmonitor._config.schema import Setting
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Messages
from prmonitor._exports import Point, gauges
from prmonitor._sources import SOURCES
from prmonitor._sources.source import Delivery, SampledMessages, SourceSample, Status

WITH_TOY = ("-m", __name__)


class Toy:
    name = "toy"
    setting = Setting("toy", str, "")
    families = gauges(toy_lines="Lines read.")

    @classmethod
    def configured(cls, config):
        return [cls(config, Path(path))] if (path := cls.setting.of(config)) else []

    def __init__(self, config, path):
        self._decoder, self._path, self._read = Decoder(config, config.events), path, 0

    def run(self, cursor, sink):
        self._read = cursor or 0
        while not sink.wait(0.05):
            lines = self._path.read_bytes().split(b"\n")[self._read : -1]
            decoded = self._decoder.decode(Messages(lines), wall_time())
            self._read += len(lines)
            sink.deliver(Delivery(*decoded, "new line {}".format, self._read, backlog=False))

    def status(self):
        return Status(True, [Point("toy_lines", {}, self._read)])

    def samples(self):
        lines = self._path.read_bytes().splitlines()[:5]
        decoded = self._decoder.decode(Messages(lines), wall_time())
        messages = SampledMessages("line", np.arange(len(lines)) + 1, decoded)
        yield SourceSample("The first lines of the toy:", messages=[messages])


if __name__ == "__main__":
    SOURCES.append(Toy)
    sys.exit(main())
