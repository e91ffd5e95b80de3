"""What is counted together."""

from typing import NamedTuple


class Segment(NamedTuple):
    model: str
    version: str = ""
    groups: tuple[tuple[str, str], ...] = ()

    def labels(self) -> dict[str, str]:
        version = {"version": self.version} if self.version else {}
        return {"model": self.model, **version, **dict(self.groups)}

    def __str__(self) -> str:
        details = [f"version {self.version}"] if self.version else []
        details += [f"{name} {value}" for name, value in self.groups]
        return f"{self.model} ({', '.join(details)})" if details else self.model
