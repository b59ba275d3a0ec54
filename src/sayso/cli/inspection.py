"""What `sayso check` finds out about some gates, their policies and their deployment."""

from collections.abc import Iterable
from functools import cached_property
from glob import has_magic
from typing import NamedTuple

from msgspec import Struct

from sayso.agent.gate import Gate
from sayso.agent.run import QUESTION_TOOL
from sayso.connect import is_server
from sayso.core.accounts import Account
from sayso.core.errors import Forbidden, PolicyError
from sayso.core.notices import Trial
from sayso.core.plans import PLAN_TOOL
from sayso.core.risk import Tier
from sayso.notify.channel_checks import problems, unheard, unowned
from sayso.notify.trial import try_channels
from sayso.policy import examples, tool_checks
from sayso.policy.directory import Directory
from sayso.policy.loader import located, read_text
from sayso.policy.model import DEFAULT_QUEUE, Policy
from sayso.policy.references import undefined
from sayso.policy.rulebook import Rulebook
from sayso.policy.shapes import Mistake
from sayso.requests.accounts import CheckReviewers, ListAccounts
from sayso.requests.actions import ListActions
from sayso.requests.delivery import DeliveryHealth, GetDeliveryHealth, TryChannels
from sayso.requests.policies import PoliciesInForce
from sayso.requests.protocol import Service
from sayso.service.policies.versions import checked, missing_key


class ToolReport(Struct):
    agent: str
    tool: str
    tier: Tier
    reason: str
    queue: str
    exceptions: list[str]
    """These rules can give a single call another tier or queue."""


class Report(Struct):
    policies: list[str] = []
    tools: list[ToolReport] = []
    trials: list[Trial] = []
    warnings: list[str] = []
    mistakes: list[str] = []


class Source(NamedTuple):
    name: str
    text: str
    policy: Policy
    stored: bool = False


class Inspection:
    """One run of `sayso check`. It changes nothing, and `service` is None if there is no store."""

    def __init__(self, gates: list[Gate], policy_file: str | None, service: Service | None) -> None:
        self.report = Report()
        self._gates, self._service = gates, service
        self._sources: dict[str | None, Source] = {}
        for version in service.ask(PoliciesInForce()) if service else ():
            name = f"Policy version {version.number}"
            self._sources[version.agent] = Source(name, version.text, version.policy, stored=True)
        if policy_file is not None:
            self._read(None, policy_file, read_text(policy_file))
        for gate in gates:
            if gate.policy_text is not None:
                self._read(gate.name, str(gate.policy_file), gate.policy_text)
        if gates:
            wanted = {None, *(gate.name for gate in gates)}
            self._sources = {a: source for a, source in self._sources.items() if a in wanted}

    def _read(self, agent: str | None, name: str, text: str) -> None:
        self._sources[agent] = Source(name, text, checked(text, name, secrets=False, names=None))

    @cached_property
    def _accounts(self) -> list[Account] | None:
        """None if this token may not list them."""
        try:
            return self._service.ask(ListAccounts()) if self._service else []
        except Forbidden:
            return None

    def _directory(self, policy: Policy) -> Directory:
        return Directory(Rulebook(policy), self._accounts or ())

    def run(self, *, send: bool) -> Report:
        report = self.report
        for agent, source in self._sources.items():
            report.policies.append(source.name)
            self._examine_policy(agent, source)
        for gate in self._gates:
            self._examine_gate(gate)
        if send:
            self._send()
        if self._service and all(source.stored for source in self._sources.values()):
            report.warnings += self._service.ask(GetDeliveryHealth()).warnings
        elif self._service:
            self._warn_if_nothing_delivers(self._service.ask(GetDeliveryHealth()))
        report.warnings = list(dict.fromkeys(report.warnings))
        report.mistakes = list(dict.fromkeys(report.mistakes))
        return report

    def _warn_if_nothing_delivers(self, health: DeliveryHealth) -> None:
        """A running server shows that it delivers only once a channel is in force."""
        is_needed = any(source.policy.channels for source in self._sources.values())
        if is_needed and health.channels and not health.delivering:
            self.report.warnings.append(
                "Nothing is delivering notifications. Run `sayso serve` or `sayso work`."
            )

    def _examine_policy(self, agent: str | None, source: Source) -> None:
        report, policy, service = self.report, source.policy, self._service
        gates = [gate for gate in self._gates if agent in (None, gate.name)]
        specs = [tool.spec for gate in gates for tool in gate.tools.values()]

        def seen(pattern: str) -> bool:
            """A gate does not list a framework's tools or another agent's, so look for calls."""
            if pattern in (QUESTION_TOOL, PLAN_TOOL):
                return True
            request = ListActions(agent=agent, tool=pattern, limit=1)
            return bool(service and pattern in (a.tool for a in service.ask(request).actions))

        def place(found: Iterable[Mistake]) -> list[str]:
            return located(found, source.text, source.name)

        operator = self._sources[None].policy if None in self._sources else Policy()
        directory = self._directory(policy)

        def has_account(name: str) -> bool:
            return self._accounts is None or directory.account(name) is not None

        report.mistakes += place(examples.failures(policy))
        report.mistakes += place(undefined(policy, operator if agent else None, has_account))
        report.mistakes += place(tool_checks.matched_texts(policy, mistakes=True))
        report.warnings += place(tool_checks.matched_texts(policy, mistakes=False))
        if gates:
            report.mistakes += place(tool_checks.misfits(policy, specs))
            unknown = set(tool_checks.unknown_tools(policy, specs, seen))
            # A glob in the operator's stored policy may be for another agent, so it only warns.
            excused = set() if agent or not source.stored else unknown
            excused = excused - set(tool_checks.unknown_tools(policy, specs, has_magic))
            report.mistakes += place(unknown - excused)
            report.warnings += place(excused)
        if not (service and is_server(service.url)):
            report.warnings += place([*problems(policy, secrets=True), *missing_key(policy)])
        if self._accounts is not None:
            report.warnings += unheard(directory).values()
        if service:
            try:
                report.warnings += service.ask(CheckReviewers(source.text, source.name))
            except PolicyError as error:
                report.mistakes.append(str(error))
            except Forbidden:
                report.warnings.append("Reviewers' names were not checked: that takes an admin.")

    def _examine_gate(self, gate: Gate) -> None:
        report, layers = self.report, (self._sources.get(gate.name), self._sources.get(None))
        rules = Rulebook(*(source.policy if source else None for source in layers))
        used: set[str] = set()
        for tool in gate.tools.values():
            policy = rules.for_tool(tool.spec)
            if is_server(gate.url) and not policy.judge:
                policy = rules.for_tool(tool.spec.from_a_token())
                if policy.judge:
                    key = "read_only = true" if policy.read_only else "judge = false"
                    report.warnings.append(
                        f"{tool.name}: An agent's code cannot spare a tool a server's judge. "
                        f"Set `{key}` in the policy."
                    )
            exceptions = ["hidden from the model, and refused"] if policy.hidden else []
            exceptions += [f"denied if {denial.condition}" for denial in policy.deny_if]
            exceptions += [f"human-only if {condition}" for condition in policy.human_only_if]
            exceptions += [f"auto if {policy.auto_if}"] if policy.auto_if else []
            exceptions += [
                f"its Python `{name}`"
                for name in tool.callables
                if name != "auto_if" or policy.code_may_relax
            ]
            exceptions += [f"the judge, {policy.judge.model}"] if policy.judge else []
            exceptions += [f"budget {name}" for name in policy.budgets]
            exceptions += [f"queue {route.queue} if {route.condition}" for route in policy.route]
            report.tools.append(
                ToolReport(
                    gate.name, tool.name, policy.tier, policy.reason, policy.queue, exceptions
                )
            )
            report.mistakes += [
                f"{tool.name}: {m}" for m in tool_checks.code_mistakes(tool.spec, rules)
            ]
            report.warnings += [f"{tool.name}: {c}" for c in tool_checks.cautions(tool.spec, rules)]
            used |= tool_checks.queues_used(tool.spec, rules)
        if not gate.tools:
            report.warnings.append(f"The gate '{gate.name}' has no tools.")
        if DEFAULT_QUEUE in used - rules.queues.keys():
            report.warnings.append(unowned(DEFAULT_QUEUE))

    def _send(self) -> None:
        service, report = self._service, self.report
        # The service keeps how its own tests went, so that the inbox says the same as this.
        whole = not self._gates and all(source.stored for source in self._sources.values())
        by_service = service is not None and (whole or is_server(service.url))
        for source in self._sources.values():
            if not (by_service and source.stored):
                report.trials += try_channels(source.policy, self._directory(source.policy))
        if service and by_service and any(source.stored for source in self._sources.values()):
            report.trials += service.ask(TryChannels())
        report.mistakes += [f"{t.what}: {t.detail}" for t in report.trials if not t.ok]
        if not report.trials:
            report.mistakes.append("There is no channel to send through. Define [channels.NAME].")
