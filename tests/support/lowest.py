"""Prints requirements: each dependency at its lowest version, and the tests' tools at any."""

import tomllib
from pathlib import Path

TOOLS = """
confluent-kafka[schemaregistry,protobuf] grpcio-tools hypothesis openpyxl pandas playwright polars
pytest pytest-xdist river scikit-learn trustme
"""

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    for group in project["dependencies"], *project["optional-dependencies"].values():
        for requirement in group:
            print(requirement.replace(">=", "=="))
    print(*TOOLS.split(), sep="\n")
