"""Every family of keys in the store, and whether a purge erases it.

A `{}` in a pattern is one part of the key. Names that people choose go through `key_of` first, so
that a part never holds a slash. Changing a pattern changes the format, and needs a migration.
"""

from enum import Enum

from sayso.core.ids import key_of


class Purge(Enum):
    KEEPS = "It holds no arguments or conversation, or something still depends on it."
    WITH_ACTION = "It is erased with the action whose id is its one part."
    WITH_RUN = "It is erased with the last action of the run whose key is its first part."
    WHEN_OVER = "It is erased once it has been over for as long as the purged actions."


class Family:
    def __init__(self, pattern: str, purge: Purge) -> None:
        self.pattern = pattern
        self.purge = purge
        self.key = pattern.format
        FAMILIES.append(self)

    def named(self, *names: str) -> str:
        """The key whose one part stands for these names."""
        return self.key(key_of(*names))

    def prefix(self, *parts: str) -> str:
        """The start of every key that begins with these parts."""
        return "{}".join(self.pattern.split("{}")[: len(parts) + 1]).format(*parts)


def erased(when: Purge) -> list[Family]:
    return [family for family in FAMILIES if family.purge is when]


FAMILIES: list[Family] = []

# Policies and controls.
CONTROLS = Family("controls", Purge.KEEPS)
POLICY = Family("policy/{}", Purge.KEEPS)  # by version
POLICY_FILE = Family("policy-file/{}", Purge.KEEPS)  # by agent and text: the version that it is
STARTED_WITH = Family("started-with/{}", Purge.KEEPS)  # the last file that a server started with
GRANT = Family("grant/{}", Purge.WHEN_OVER)
BUDGET = Family("budget/{}", Purge.KEEPS)

# Runs. These outlive a purge, so that a replayed history still runs nothing.
RUN = Family("run/{}", Purge.KEEPS)
ATTEMPTS = Family("run/{}/c{}", Purge.KEEPS)  # by a digest of the tool and its arguments
TURN = Family("run/{}/t{}", Purge.KEEPS)
LOGGED_READ = Family("run/{}/r{}", Purge.KEEPS)  # by request id
CHECKPOINT = Family("checkpoint/{}", Purge.KEEPS)  # deleted when the run has been woken
CHECKPOINT_STATE = Family("checkpoint/{}/state", Purge.KEEPS)
READY_RUN = Family("ready/{}/{}", Purge.KEEPS)  # by agent and run

# Actions.
KNOWN_SPEC = Family("known-spec/{}", Purge.KEEPS)  # says cheaply that a `TOOL_SPEC` is stored
SECRETS = Family("secret/{}", Purge.WITH_ACTION)  # deleted sooner, when the action ends
CLEANUP = Family("cleanup/{}/{}", Purge.KEEPS)  # by agent and action: staged leftovers
SPOT_CHECK = Family("spot-check/{}", Purge.WITH_ACTION)

# Accounts.
ACCOUNT = Family("account/{}", Purge.KEEPS)
REMOVED_ACCOUNT = Family("removed-account/{}", Purge.KEEPS)
PASSWORD = Family("password/{}", Purge.KEEPS)
CREDENTIAL = Family("credential/{}/{}", Purge.KEEPS)  # by use and id
GUESSES = Family("guesses/{}", Purge.KEEPS)
INVITED_QUEUES = Family("invited/{}", Purge.KEEPS)  # by person: where they were given an action

# Delivery. A notice names actions, and its words are made when it is sent.
NOTICE = Family("outbox/{}/{}", Purge.KEEPS)  # by lane and place in line
LANE = Family("lane/{}", Purge.KEEPS)
OPEN_REQUEST = Family("request/{}", Purge.KEEPS)
MENTIONS = Family("mentions/{}", Purge.KEEPS)  # by action: the open requests that name it
COURIER = Family("courier/{}", Purge.KEEPS)
LEASE = Family("lease/{}", Purge.KEEPS)
SERVED_AT = Family("delivery/served-at", Purge.KEEPS)
ON_CALL = Family("on-call/{}", Purge.KEEPS)
ON_CALL_LOOK_UP = Family("on-call-look-up/{}", Purge.KEEPS)
SLACK_CLICK = Family("slack-click/{}", Purge.KEEPS)
SLACK_SOCKET_FAULT = Family("slack-socket/{}", Purge.KEEPS)

# What has been learned: counts, ranges and digests.
LEARNED_CURSOR = Family("learned/cursor", Purge.KEEPS)
LEARNED_DAY = Family("learned/day/{}/{}", Purge.KEEPS)
LEARNED_TOOL = Family("learned/tool/{}", Purge.KEEPS)
LEARNED_MODEL = Family("learned/model/{}", Purge.KEEPS)
LEARNED_RESOURCE = Family("learned/touched/{}", Purge.KEEPS)

# The audit log.
DEPLOYMENT_HEAD = Family("audit/deployment", Purge.KEEPS)
LATEST_SEAL = Family("audit/seal", Purge.KEEPS)
SEAL = Family("seal/{}", Purge.KEEPS)
PURGED_THROUGH = Family("purged-through/{}", Purge.KEEPS)

# These are in the table of texts, whose rows are named after their content.
TOOL_SPEC = Family("spec/{}", Purge.KEEPS)
MESSAGE = Family("{}/m{}", Purge.WITH_RUN)
EXCERPT = Family("{}/x{}", Purge.WITH_RUN)
