"""The desk through a server."""

from sayso.desk.remote.desk import RemoteDesk

__all__ = ["RemoteDesk"]
