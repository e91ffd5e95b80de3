"""The Python client. It needs only the standard library, as it lives in other programs."""
