"""What a framework's model is told of a call that has given it no value."""

from sayso.core.action import Action
from sayso.core.model_messages import message_for, message_on_demand
from sayso.core.status import Status


def text_for(action: Action) -> str:
    if action.status is Status.UNKNOWN and action.error:
        return f"{message_for(action)} Cause: {action.error}"
    return message_on_demand(action)
