"""What an agent pays for a verdict and for its key, and what its supervisor takes while it is idle."""

import json
import os
import shlex
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from measure import Row, name, project, ratio, sh, times
from rows import fresh

RUNS = 10
FLAGS = "--check true"
SAVING = f"for i in $(seq 3000); do echo $i >>{name(500)}; sleep 0.1; done"


def verdicts_inside(folder: Path, report: Path) -> list[float]:
    # Each verdict is on new work, so that each has to seal and store it.
    edit = shlex.quote(f"sh -c 'sed -i \"1s/.*/new $$/\" {name(0)}'")
    timing = f"hyperfine -N --runs {RUNS} --warmup 2 --prepare {edit} --export-json {report} 'sandbox verify'"
    sh(folder, f"rm -f {report}; sandbox agent --scratch timed {FLAGS} --write {report.parent} -- {timing} 2>&1")
    return list(json.loads(report.read_text())["results"][0]["times"])


def agent(top: Path) -> Iterator[Row]:
    (top / "agent.diff").write_text(f"--- a/{name(0)}\n+++ b/{name(0)}\n@@ -1,2 +1,2 @@\n-old\n+new\n {'x' * 63}\n")
    report = fresh(top, "agent-times", {"times.json": ""}) / "times.json"
    for files in (1_000, 10_000, 100_000):
        folder, inside, disturbed, applied = project(top, files), list[float](), list[float](), list[float]()
        for _ in range(3):
            sh(folder, "git checkout -q .")
            inside += verdicts_inside(folder, report)
            applied += times(folder, [f"sandbox apply --proposal ../agent.diff {FLAGS}"], RUNS, rounds=1)[0]
            if files == 100_000:
                with subprocess.Popen(["bash", "-c", SAVING], cwd=folder) as editor:
                    disturbed += verdicts_inside(folder, report)
                    editor.terminate()
        sh(folder, "sandbox discard timed; git checkout -q .")
        yield ratio(f"`verify` from inside, {files:,} files", "the same `apply`", inside, applied, 1.1)
    yield ratio("the same, while the host saves a file every 100 ms", "`apply` on a quiet host", disturbed, applied, 1.1)


SERVER = """import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, wbufsize = "HTTP/1.1", -1
    def do_GET(self):
        self.send_response(200 if self.headers["x-api-key"] == "made-up-key-1234" else 401)
        self.send_header("Content-Length", "0")
        self.end_headers()
    def log_message(self, *_): pass
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""
CLIENT = """#!/usr/bin/python3
import http.client, os, time
link, times = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].split("/")[2]), []
for _ in range(500):
    start = time.perf_counter()
    link.request("GET", "/", headers={"x-api-key": os.environ["ANTHROPIC_API_KEY"]})
    reply = link.getresponse()
    assert reply.read() == b"" and reply.status == 200
    times.append(time.perf_counter() - start)
print("median", sorted(times)[250])
"""


def relay(top: Path) -> Iterator[Row]:
    """A script stands in for the preset's program, and a server on loopback for its model."""
    folder = fresh(top, "relay", {"f": ""})
    sh(fresh(top, "stand-in", {"claude": CLIENT}), "chmod +x claude")
    with subprocess.Popen(["timeout", "100", "python3", "-c", SERVER], stdout=subprocess.PIPE, text=True) as server:
        port = int(server.stdout.readline() if server.stdout else "")
        given = f"PATH={top}/stand-in:$PATH ANTHROPIC_API_KEY=made-up-key-1234 ANTHROPIC_BASE_URL=http://127.0.0.1:{port}"
        lines = (f"sandbox agent claude-code {FLAGS}", f"{top}/stand-in/claude")
        relayed, direct = (float(sh(folder, f"{given} {line} 2>&1").split("median")[1].split()[0]) * 1e3 for line in lines)
        server.terminate()
    yield Row("time that the key's relay adds to a request", "", relayed - direct, 1, f"{relayed:.2f} / {direct:.2f} ms", unit=" ms")


def idle(top: Path) -> Iterator[Row]:
    folder = project(top, 10_000)
    sh(folder, f"sandbox agent --detach --scratch idle {FLAGS} -- sleep 100 2>&1; sleep 3")
    try:
        # The oldest of its processes is the one outside the fence.
        supervisor = Path("/proc") / sh(folder, f"pgrep -of '^{top}/bin/sandbox .*agent'").strip()

        def ticks() -> int:
            return sum(map(int, (supervisor / "stat").read_text().split()[13:15]))

        before = ticks()
        time.sleep(20)
        used = (ticks() - before) * 1e3 / os.sysconf("SC_CLK_TCK")
        resident = int((supervisor / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
    finally:
        sh(folder, "sandbox stop idle; sandbox discard idle")
    yield Row("memory of an idle detached agent's supervisor, 10,000 files", "", resident, 15, "", unit=" MB")
    yield Row("its CPU time in 20 s", "", used, 20, "", unit=" ms")


GROUPS = {"agent": agent, "relay": relay, "idle": idle}
