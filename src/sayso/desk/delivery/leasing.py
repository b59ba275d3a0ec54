"""One process at a time for a job. If it dies, another takes over when its lease runs out."""

from sayso.desk.local import LocalDesk
from sayso.desk.work import Work

LENGTH = 6.0
RENEWAL = 2.0


def _key(job: str) -> str:
    return f"lease/{job}"


def take(desk: LocalDesk, job: str, holder: str, *, renewing: bool = False) -> bool:
    def attempt(work: Work) -> bool:
        current, until = work.unit.get(_key(job), tuple[str, float]) or (None, 0)
        if current != holder and (renewing or until > work.now):
            return False
        work.unit.put(_key(job), (holder, work.now + LENGTH))
        work.unit.changes.synced = False
        return True

    return desk.commit(attempt, guess=False)


def holds(work: Work, job: str, holder: str) -> bool:
    current = work.unit.get(_key(job), tuple[str, float])
    return current is not None and current[0] == holder


def release(desk: LocalDesk, job: str, holder: str) -> None:
    def attempt(work: Work) -> None:
        if holds(work, job, holder):
            work.unit.delete(_key(job))
            work.unit.changes.synced = False

    desk.commit(attempt)
