"""How much does your own knowledge add to the risk score? Measured on recorded conversations.

    python examples/route_recordings.py FOLDER

FOLDER holds conversations from Sierra's tau-bench (MIT licence) as `episodes.jsonl.gz`, with each
write labelled right, wrong or refused, and the tools' schemas as `tools.json`.

A scripted reviewer rejects the wrong writes of four fifths of the customers. The other fifth's
writes are then ranked by `run.assess`, and so on for each fifth. That is done three times: with the
score alone, with a `check` that keeps doomed calls from reviewers, and with business rules too.
"""

import argparse
import gzip
import json
import logging
import random
import tempfile
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path

from sayso import Gate, Reviewer, ToolContext

FOLDS = 5
RESAMPLES = 500
A_DAY_AGO = "2024-05-14T15:00:00"  # every airline conversation is set on 15 May 2024, at 15:00


class Records:
    """Stands in for the shop's database, with what the agent's look-ups have returned so far."""

    def read(self, messages):
        self.orders, self.reservations, self.flights, self.wallet = {}, {}, {}, None
        for message in messages:
            text = message["content"] or ""
            if message["role"] == "tool" and text.startswith(("[{", "[[")):
                for found in json.loads(text):
                    legs = found if isinstance(found, list) else [found]
                    self.flights |= {leg["flight_number"]: leg for leg in legs if "prices" in leg}
            if message["role"] == "tool" and text.startswith("{"):
                record = json.loads(text)
                self.wallet = record.get("payment_methods", self.wallet)
                if "order_id" in record:
                    self.orders[record["order_id"]] = record
                if "reservation_id" in record:
                    self.reservations[record["reservation_id"]] = record


def dry_run(tool):
    """A `check` for one tool. Its text goes to the model, and nobody is paged."""

    def check(args, context: ToolContext):
        records = context.deps
        order = records.orders.get(args.get("order_id"))
        needed = "pending" if "pending" in tool else "delivered"
        if order and order["status"] != needed:
            return f"the order is {order['status']}, not {needed}"
        if len(args.get("item_ids", ())) != len(args.get("new_item_ids", args.get("item_ids", ()))):
            return "each item needs exactly one replacement"
        method = args.get("payment_method_id") or args.get("payment_id")
        if method and records.wallet and method not in records.wallet:
            return f"the customer has no payment method {method}"
        booking = records.reservations.get(args.get("reservation_id"))
        return refused_change(args, booking, records) if booking and "flights" in args else None

    return check


def refused_change(args, booking, records):
    method, cabin, seats = args["payment_id"], args["cabin"], len(booking["passengers"])
    if method.startswith("certificate"):
        return "a certificate cannot pay for a change"
    paid = {flight["flight_number"]: flight["price"] for flight in booking["flights"]}
    extra = -sum(paid.values())
    for number in (flight["flight_number"] for flight in args["flights"]):
        if number in paid and cabin == booking["cabin"]:
            extra += paid[number]
        elif offer := records.flights.get(number):
            if offer["available_seats"][cabin] < seats:
                return f"flight {number} has too few seats"
            extra += offer["prices"][cabin]
    balance = (records.wallet or {}).get(method, {}).get("amount")
    if balance is not None and balance < extra * seats:
        return f"{method} holds {balance}, and the change costs {extra * seats}"
    return None


def house_rules(call):
    """A signal made of the airline's own policy. Text is an objection, shown to the reviewer."""
    args = call.arguments
    booking = call.run.gate.deps.reservations.get(args.get("reservation_id"))
    if call.tool == "cancel_reservation" and booking:
        covered = booking["cabin"] == "business" or booking["insurance"] == "yes"
        if not covered and booking["created_at"] < A_DAY_AGO:
            return "An uninsured economy booking can be cancelled only within a day."
    if call.tool == "update_reservation_flights" and booking:
        old, new = ({f["flight_number"] for f in side["flights"]} for side in (booking, args))
        if booking["cabin"] == args["cabin"] == "basic_economy" and old != new:
            return "Basic economy flights cannot be changed."
    methods = [payment["payment_id"] for payment in args.get("payment_methods", ())]
    if sum(method.startswith("certificate") for method in methods) > 1:
        return "A booking can use only one certificate."
    return None


def writes_of(episodes, sample_count):
    """Each write with its conversation so far. Other trials of its task stand in for samples."""
    trials = defaultdict(list)
    for episode in episodes:
        trials[episode["task"]].append(episode)
    for episode in episodes:
        others = [trial for trial in trials[episode["task"]] if trial is not episode]
        random.Random(episode["id"]).shuffle(others)
        others.sort(key=lambda trial: trial["group"] != episode["group"])
        for write in episode["writes"]:
            yield write | {
                "customer": (episode["domain"], episode["customer"]),
                "context": episode["messages"][: write["message_index"] + 1],
                "samples": [trial["writes"] for trial in others[:sample_count]],
            }


def rank(past, unseen, tools, knowledge, url):
    """The unseen writes with their scores. One that its check refuses gets -1."""
    records = Records()
    gate, reviewer = Gate("support", url=url, deps=records), Reviewer("labels", url=url)
    for tool in tools:
        check = dry_run(tool["name"]) if "check" in knowledge else None
        gate.tool(name=tool["name"], schema=tool["parameters"], check=check)(lambda **_: "done")
    if "rules" in knowledge:
        gate.signal(house_rules)

    def propose(write):
        records.read(write["context"])
        return gate.run().call(write["name"], write["arguments"], samples=write["samples"], wait=0)

    for write in past:
        if (outcome := propose(write)).status == "pending":
            (reviewer.reject if write["label"] == "wrong" else reviewer.approve)(outcome.id)
    for write in unseen:
        records.read(write["context"])
        found = gate.run().assess(write["name"], write["arguments"], samples=write["samples"])
        refused = found.reasons[0].startswith("It would not run")
        yield write | {"score": -1 if refused else found.score}


def caught(ranked, share):
    """The share of wrong writes among the riskiest. Equal scores are reviewed in proportion."""
    budget, found = share * len(ranked), 0.0
    for _, equals in groupby(sorted(ranked, key=lambda w: -w["score"]), lambda w: w["score"]):
        wrong = [write["label"] == "wrong" for write in equals]
        found += sum(wrong) * min(budget / len(wrong), 1)
        budget = max(budget - len(wrong), 0)
    return found / max(sum(write["label"] == "wrong" for write in ranked), 1)


def with_interval(ranked, share):
    """Customers are resampled whole, since one customer's writes go wrong together."""
    by_customer, chance = defaultdict(list), random.Random(0)
    for write in ranked:
        by_customer[write["customer"]].append(write)
    groups = list(by_customer.values())
    draws = (chance.choices(groups, k=len(groups)) for _ in range(RESAMPLES))
    shares = sorted(caught([write for own in draw for write in own], share) for draw in draws)
    low, high = shares[RESAMPLES // 40], shares[-RESAMPLES // 40]
    return f"{caught(ranked, share):.1%} ({low:.0%} to {high:.0%})"


def main(folder, seed):
    with gzip.open(folder / "episodes.jsonl.gz", "rt", encoding="utf-8") as lines:
        episodes = [json.loads(line) for line in lines]
    tools = [
        entry["function"]
        for domain in json.loads((folder / "tools.json").read_text(encoding="utf-8")).values()
        for entry in domain["tools"]
        if entry["function"]["name"] in domain["write_tools"]
    ]
    customers = sorted({(episode["domain"], episode["customer"]) for episode in episodes})
    if seed is not None:
        random.Random(seed).shuffle(customers)
    print("| Knowledge | Samples | 30% reviewed | 50% reviewed | Refused by the check |")
    for knowledge in ("none", "check", "check and rules"):
        for sample_count in (0, 3):
            writes, ranked = list(writes_of(episodes, sample_count)), []
            for fold in range(FOLDS):
                held_out = customers[fold::FOLDS]
                past = [write for write in writes if write["customer"] not in held_out]
                unseen = [write for write in writes if write["customer"] in held_out]
                with tempfile.TemporaryDirectory() as scratch:
                    ranked += rank(past, unseen, tools, knowledge, f"{scratch}/sayso.db")
            refused = Counter(write["label"] for write in ranked if write["score"] < 0)
            told = ", ".join(f"{count} {label}" for label, count in refused.most_common()) or "-"
            figures = " | ".join(with_interval(ranked, share) for share in (0.3, 0.5))
            print(f"| {knowledge} | {sample_count} | {figures} | {told} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, help="deal the customers into other fifths")
    logging.getLogger("sayso").setLevel(logging.ERROR)
    main(**vars(parser.parse_args()))
