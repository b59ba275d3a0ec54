"""What a full store costs, against a nearly empty one. A tenth of each store's actions wait."""

from functools import partial

import psycopg

from benchmarks.lab import POSTGRES, STORES
from benchmarks.report import Table, at_most, ms
from benchmarks.seeding import fill
from benchmarks.shop import approval_cycle, open_gate, open_reviewer, order
from benchmarks.timing import answering, race
from sayso import Status
from sayso.requests.actions import CountWaiting, ListActions
from sayso.requests.audit import ListEvents
from sayso.requests.signals import ListSpotChecks
from sayso.requests.timelines import GetTimeline
from tests.server.running import Running

# Short enough for the small store to fill it too.
_page = partial(ListActions, limit=20)
LISTS = {
    "newest": _page(),
    "most urgent": _page(order="urgent"),
    "riskiest": _page(order="risk"),
    "mine": _page(order="urgent", mine=True),
    "urgent in a queue": _page(order="urgent", queue="payments"),
    "urgent of a tool": _page(order="urgent", tool="refund"),
    "a status": _page((Status.REJECTED,)),
    "two statuses": _page((Status.REJECTED, Status.SUCCEEDED)),
    "a queue": _page(queue="payments"),
    "an agent": _page(agent="support"),
    "a tool": _page(tool="tag_order"),
    "a tool and a status": _page((Status.SUCCEEDED,), tool="refund"),
    "a run": _page(agent="support", run_id="seed-7"),
    "a tenant": _page(tenant="tenant-3"),
    "urgent of a tenant": _page(order="urgent", tenant="tenant-3"),
    "search within a tenant": _page(search="damaged", tenant="tenant-3"),
    "search, a common word": _page(search="damaged"),
    "search, one old order": _page(search="0000017"),
    "search, a customer": _page(search="customer_17"),
    "search, a common word among the waiting": _page(search="damaged", order="urgent"),
    "search, a common word and a rare status": _page((Status.REJECTED,), search="damaged"),
    "a decider": _page(decided_by="support-lead"),
    "an ending": _page(endings=("rejected",)),
    "a day": _page(since="2001-01-01", until="2001-01-01"),
    "no match: a word": _page(search="zebra"),
    "no match: edited": _page(edited=True),
    "no match: status": _page((Status.UNKNOWN,)),
    "no match: queue": _page(queue="legal"),
    "no match: agent": _page(agent="billing"),
    "no match: tenant": _page(tenant="nobody"),
    "no match: tool": _page(tool="deploy"),
    "no match: agent and status": _page((Status.SUCCEEDED,), agent="billing"),
    "no match: tool and status": _page((Status.PENDING,), tool="tag_order"),
    "no match: urgent of a tool": _page(order="urgent", tool="tag_order"),
    "queue counts": CountWaiting(),
    "spot checks": ListSpotChecks(),
    "a timeline": GetTimeline("support", "seed-7"),
    "audit log": ListEvents(newest_first=True, limit=20),
}
PAGES = ("/", "/?queue=payments", "/?sort=risk", "/updates", "/in-progress", "/history", "/audit")


def _filled(lab, actions):
    urls = {store: lab.new_url(store) for store in STORES}
    fill(list(urls.values()), actions)
    # Autovacuum does this in time.
    with psycopg.connect(urls[POSTGRES], autocommit=True) as db:
        db.execute("VACUUM ANALYZE")
    return urls


def _steps(lab, url):
    """Each with its target. The cycle comes last, since it adds actions."""
    service, run = open_reviewer(url).service, open_gate(url).run()
    browser = lab.enter_context(lab.enter_context(Running(url)).browser("admin", "support-lead"))
    for name, request in LISTS.items():
        yield f"list: {name}", 2, answering(lambda asked: service.ask(asked) is not None, request)
    for path in PAGES:
        yield f"inbox: {path}", 2, answering(lambda path: browser.get(path).is_success, path)
    yield "an assessment", 1.5, answering(run.assess, "refund", order("88213"))
    yield "an approval cycle", 1.5, approval_cycle(url)


def measure(lab):
    stores = {size: _filled(lab, size) for size in lab.size((1000, 1_000_000), quick=(300, 600))}
    for store in STORES:
        table = Table(
            f"By the number of actions stored on {store}, a tenth of them pending, ms",
            *("", *(f"{size:,}" for size in stores), "ratio"),
        )
        both = [_steps(lab, urls[store]) for urls in stores.values()]
        for (name, target, on_small), (_, _, on_large) in zip(*both, strict=True):
            steps, block = {"small": on_small, "large": on_large}, lab.size(0.01, quick=0)
            small, large = race(steps, lab.rounds, block=block, patience=1).values()
            table.add(name, ms(small), ms(large), at_most(large / small, target))
        yield table
