"""The script that stands in for the judge. Its words are fixed, and the card says so."""

from sayso import Outcome
from sayso.connect import connect
from sayso.core.opinion import Opinion
from sayso.core.principal import SYSTEM
from sayso.service.judge import opinions
from sayso.service.local import LocalService


def object_to(url: str, outcome: Outcome, why: str) -> None:
    service = connect(url, SYSTEM)
    assert isinstance(service, LocalService)
    opinion = Opinion(model="scripted for this demo", wrong=0.9, fails=0.0, why=why)
    service.commit(opinions.record, outcome.action, opinion)
