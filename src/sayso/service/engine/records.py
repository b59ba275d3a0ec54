"""Every family of keys in the store, and whether a purge erases it.

A `{}` in a pattern is one part of the key. Names that people choose go through `key_of` first, so
that a part never holds a slash. Changing a pattern changes the format, and needs a migration.
"""

import re
from enum import Enum

from sayso.core.ids import key_of


class Erasure(Enum):
    """When a purge erases a record."""

    NEVER = "It holds no arguments or conversation, or something still depends on it."
    WITH_ACTION = "It is erased with the action whose id is its one part."
    WITH_RUN = "It is erased with the last action of the run whose key is its first part."
    WHEN_OVER = "It is erased once it has been over for as long as the purged actions."


class Family:
    def __init__(self, pattern: str, erasure: Erasure, *, nested: bool = False) -> None:
        self._part = ".+" if nested else "[^/]+"
        self.pattern = pattern
        self.erasure = erasure
        self.key = pattern.format
        FAMILIES.append(self)

    def named(self, *names: str) -> str:
        """The key whose one part stands for these names."""
        return self.key(key_of(*names))

    def has(self, key: str) -> bool:
        return re.fullmatch(self.pattern.replace("{}", self._part), key) is not None

    def prefix(self, *parts: str) -> str:
        """The start of every key that begins with these parts."""
        return "{}".join(self.pattern.split("{}")[: len(parts) + 1]).format(*parts)


def erased(when: Erasure) -> list[Family]:
    return [family for family in FAMILIES if family.erasure is when]


FAMILIES: list[Family] = []

# Policies and controls.
CONTROLS = Family("controls", Erasure.NEVER)
POLICY = Family("policy/{}", Erasure.NEVER)  # by version
POLICY_FILE = Family("policy-file/{}", Erasure.NEVER)  # by agent and text: the version that it is
STARTED_WITH = Family("started-with/{}", Erasure.NEVER)  # the last file that a server started with
GRANT = Family("grant/{}", Erasure.WHEN_OVER)
BUDGET = Family("budget/{}", Erasure.NEVER)

# Runs. These outlive a purge, so that a replayed history still runs nothing.
RUN = Family("run/{}", Erasure.NEVER)
ATTEMPTS = Family("run/{}/c{}", Erasure.NEVER)  # by a digest of the tool and its arguments
TURN = Family("run/{}/t{}", Erasure.NEVER)
LOGGED_READ = Family("run/{}/r{}", Erasure.NEVER)  # by request id
CHECKPOINT = Family("checkpoint/{}", Erasure.NEVER)  # deleted once the run is woken or given up
CHECKPOINT_STATE = Family("checkpoint/{}/state", Erasure.NEVER)
MASKED_RUN = Family("masked/{}", Erasure.NEVER)  # deleted when the run has been indexed again
STALE_TERMS = Family("stale-terms", Erasure.NEVER)  # the index's files may hold a masked word
READY_RUN = Family("ready/{}/{}", Erasure.NEVER)  # by agent and run

# Actions.
KNOWN_SPEC = Family("known-spec/{}", Erasure.NEVER)  # says cheaply that a `TOOL_SPEC` is stored
RELEASES = Family("releases/{}/{}", Erasure.NEVER)  # by agent and tool
SECRETS = Family("secret/{}", Erasure.WITH_ACTION)  # deleted sooner, when the action ends
FINGERPRINTS = Family("fingerprints/{}/{}", Erasure.NEVER)  # by run and action, and purged with it
KEYRING = Family("keyring", Erasure.NEVER)
CLEANUP = Family("cleanup/{}/{}", Erasure.NEVER)  # by agent, tenant and action: staged leftovers
JUDGE_JOB = Family("judge/{}/{}/{}", Erasure.NEVER)  # by urgency, action and arguments
CONFIRMATION_LINKS = Family("confirmation-links/{}", Erasure.WITH_ACTION)  # their hashes
REFUSED_EDITS = Family("refused-edits/{}", Erasure.NEVER)  # by person: the ids of those actions
SPOT_CHECK = Family("spot-check/{}", Erasure.WITH_ACTION)

# Accounts.
ACCOUNT = Family("account/{}", Erasure.NEVER)
CHANGED_ACCOUNT = Family("changed-account/{}", Erasure.NEVER)  # removed, or given other rights
PASSWORD = Family("password/{}", Erasure.NEVER)
CREDENTIAL = Family("credential/{}/{}", Erasure.NEVER)  # by use and id
GUESSES = Family("guesses/{}", Erasure.NEVER)
ABSENCES = Family("absences", Erasure.NEVER)
SENT_FORMS = Family("forms/{}", Erasure.NEVER)  # by person: digests of their latest forms
INVITED_QUEUES = Family("invited/{}", Erasure.NEVER)  # by person: where they were given an action

# Delivery. A notice names actions, and its words are made when it is sent.
NOTICE = Family("outbox/{}/{}", Erasure.NEVER, nested=True)  # by outbox and place in line
OUTBOX_STATE = Family("lane/{}", Erasure.NEVER)
OPEN_REQUEST = Family("request/{}", Erasure.NEVER)
MENTIONS = Family("mentions/{}", Erasure.NEVER)  # by action: the open requests that name it
DELIVERY_PROCESS = Family("courier/{}", Erasure.NEVER)
LEASE = Family("lease/{}", Erasure.NEVER)
SERVED_AT = Family("delivery/served-at", Erasure.NEVER)
ON_CALL = Family("on-call/{}", Erasure.NEVER)
ON_CALL_LOOK_UP = Family("on-call-look-up/{}", Erasure.NEVER)
SLACK_CLICK = Family("slack-click/{}", Erasure.NEVER)
SLACK_SOCKET_FAULT = Family("slack-socket/{}", Erasure.NEVER)

# What has been learned: counts, ranges and digests.
LEARNED_CURSOR = Family("learned/cursor", Erasure.NEVER)
LEARNED_DAY = Family("learned/day/{}/{}", Erasure.NEVER)
LEARNED_TOOL = Family("learned/tool/{}", Erasure.NEVER)
LEARNED_MODEL = Family("learned/model/{}", Erasure.NEVER)
LEARNED_RESOURCE = Family("learned/touched/{}", Erasure.NEVER)

# The audit log.
DEPLOYMENT_HEAD = Family("audit/deployment", Erasure.NEVER)
LATEST_SEAL = Family("audit/seal", Erasure.NEVER)
SEAL = Family("seal/{}", Erasure.NEVER)
PURGED_THROUGH = Family("purged-through/{}", Erasure.NEVER)
ERASURE = Family("erasure/{}", Erasure.NEVER)  # the keys of its runs, deleted when it is done

# These are in the table of texts, whose rows are named after their content.
TOOL_SPEC = Family("spec/{}", Erasure.NEVER)
MESSAGE = Family("{}/m{}", Erasure.WITH_RUN)
EXCERPT = Family("{}/x{}", Erasure.WITH_RUN)
