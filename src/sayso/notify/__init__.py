"""Channels, and what it takes to write one."""

from sayso.core.notices import NoticeType
from sayso.notify.channel import Channel, DeliveryError
from sayso.notify.kinds import register
from sayso.notify.message import Message

__all__ = ["Channel", "DeliveryError", "Message", "NoticeType", "register"]
