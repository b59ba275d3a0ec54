import gzip
import json
import subprocess
import sys

from tests.programs import ROOT

EXAMPLE = ROOT / "examples" / "route_recordings.py"


def episode(number, tool, record, label):
    (key,) = (name for name in record if name.endswith("_id"))
    write = {"name": tool, "arguments": {key: record[key]}, "label": label, "message_index": 1}
    messages = [
        {"role": "tool", "content": json.dumps(record)},
        {"role": "assistant", "content": None},
    ]
    names = {"id": str(number), "task": str(number), "customer": str(number // 4)}
    return {**names, "domain": "shop", "group": "g", "messages": messages, "writes": [write]}


def test_a_check_spares_reviewers_and_rules_find_the_wrong_calls(tmp_path):
    booking = {"reservation_id": "R1", "cabin": "economy", "created_at": "2024-05-01"}
    kinds = [
        ("cancel_reservation", booking | {"insurance": "no"}, "wrong"),
        ("cancel_reservation", booking | {"insurance": "yes"}, "right"),
        ("cancel_reservation", booking | {"insurance": "yes"}, "right"),
        ("cancel_pending_order", {"order_id": "W1", "status": "delivered"}, "refused"),
    ]
    lines = (json.dumps(episode(number, *kinds[number % 4])) for number in range(20))
    (tmp_path / "episodes.jsonl.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    names = ["cancel_reservation", "cancel_pending_order"]
    tools = [{"function": {"name": name, "parameters": {"type": "object"}}} for name in names]
    (tmp_path / "tools.json").write_text(
        json.dumps({"shop": {"tools": tools, "write_tools": names}})
    )
    rows = subprocess.check_output([sys.executable, EXAMPLE, tmp_path], text=True).splitlines()
    assert rows[1].startswith("| none | 0 | 40.0%")
    assert rows[3].endswith("| 5 refused |")
    assert rows[5].startswith("| check and rules | 0 | 100.0%")
