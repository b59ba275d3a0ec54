"""Every feature through every interface, on small and large inputs."""

from functools import partial

from benchmarks.interfaces.features import WITH_A_PERSON, WITHOUT_A_PERSON, Features
from benchmarks.interfaces.people import AtTheTerminal, InPython, InTheInbox
from benchmarks.report import Table, ms
from benchmarks.seeding import seed
from benchmarks.shop import inputs, open_gate, open_reviewer
from benchmarks.timing import answering, race
from sayso.service.learning.learner import catch_up

AGENT_SIDE = ("sync", "async", "HTTP")
COLUMNS = (*AGENT_SIDE, "CLI", "inbox")


def _people(url, server):
    return {
        "sync": InPython(open_reviewer(url)),
        "HTTP": InPython(open_reviewer(server.url, server.admin_token)),
        "CLI": AtTheTerminal(url),
        "inbox": InTheInbox(server.browser),
    }


def _cells(lab, steps):
    times = race(steps, lab.size(3, quick=1), block=0.02)
    return [ms(times[column]) if column in times else None for column in COLUMNS]


def _features(lab):
    # The server's duties follow its store, so only the columns that need a server share that one.
    url, served = lab.new_url(), lab.new_url()
    server = lab.serve(served)
    people = _people(url, server)
    ways = {
        "sync": Features(open_gate(url), people["sync"]),
        "async": Features(open_gate(url), people["sync"], lab.loop),
        "HTTP": Features(open_gate(server.url, server.agent_token), people["HTTP"]),
        "CLI": Features(open_gate(url), people["CLI"]),
        "inbox": Features(open_gate(served), people["inbox"]),
    }
    table = Table(
        "Each feature from end to end on SQLite, with a reviewer who opens the action first, ms",
        *("feature", "input", *COLUMNS),
    )
    for features, columns in ((WITHOUT_A_PERSON, AGENT_SIDE), (WITH_A_PERSON, COLUMNS)):
        for name, feature in features.items():
            for given in inputs(lab):
                steps = {column: partial(feature, ways[column], given) for column in columns}
                table.add(name, given.name, *_cells(lab, steps))
    return table


def _history(lab):
    table = Table("Reading the whole history, ms", "feature", "actions", *COLUMNS)
    for actions in lab.size((100, 10_000), quick=(100,)):
        seed(url := lab.new_url(), finished=actions)
        catch_up(open_reviewer(url).service)
        people = _people(url, lab.serve(url))
        for name in ("stats", "verify", "export"):
            steps = {column: answering(getattr(who, name)) for column, who in people.items()}
            table.add(name, actions, *_cells(lab, steps))
    return table


def measure(lab):
    yield _features(lab)
    yield _history(lab)
