"""`prmonitor.Client`. It lives in other programs, so it needs only the standard library."""

from prmonitor._client.client import Client

__all__ = ["Client"]
