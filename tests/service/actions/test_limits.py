import subprocess
import sys

import pytest

SCRIPT = """
import resource, sys
from sayso import Gate, SaysoError

gate = Gate("support", url=sys.argv[1])
gate.tool(name="any", tier="auto")(lambda **arguments: None)
run = gate.run("ticket")
run.call("any", {})
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 160 * 2**20,) * 2)

text = "x" * 100 * 2**20
for arguments in (text, {"a": text}, {text: 1}):
    print(run.call("any", arguments).message)
del text, arguments
doubling = []
for _ in range(60):
    doubling = [doubling, doubling]
print(run.call("any", {"a": doubling}).message)
print(run.call("any", "[" * 10**6).message)
print(run.propose_plan([{"name": "any"}] * 10**4).message)
try:
    run.call("any", {}, checkpoint=["x" * 2**20] * 16)
except SaysoError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap needs Linux")
def test_input_past_each_limit_is_refused_under_a_memory_cap(tmp_path):
    command = [sys.executable, "-c", SCRIPT, tmp_path / "sayso.db"]
    done = subprocess.run(command, capture_output=True, text=True)
    limits = ["1 MiB"] * 4 + ["64 levels", "1 to 100", "8 MiB"]
    answers = done.stdout.splitlines()
    assert len(answers) == len(limits), done.stderr
    assert all(limit in answer for limit, answer in zip(limits, answers, strict=True)), answers
