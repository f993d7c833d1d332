"""What an edit of a large file costs."""

import json
from collections.abc import Iterator
from pathlib import Path

from measure import Row, peak_megabytes, sh

SIZE = 10**9


def large_edit(top: Path) -> Iterator[Row]:
    folder = top / "large-edit"
    folder.mkdir()
    line = "x" * 63
    sh(folder, f"(echo old; yes {line} | head -c {SIZE}) >large")
    proposals = {
        "JSON": json.dumps({"edits": [{"op": "search_replace", "path": "large", "search": "old", "replace": "new"}]}),
        "a diff": f"--- a/large\n+++ b/large\n@@ -1,2 +1,2 @@\n-old\n+new\n {line}\n",
    }
    for label, proposal in proposals.items():
        (top / "large-edit.txt").write_text(proposal)
        peak = peak_megabytes(folder, "sandbox apply --proposal ../large-edit.txt --check true --commit")
        sh(folder, "test $(head -n 1 large) = new; printf old | dd of=large conv=notrunc status=none")
        yield Row(f"memory for a 3-byte edit in a 1 GB file, as {label}", "the file's size", peak * 1e6 / SIZE, 1.1, f"{peak:,.0f} MB")
    sh(folder, "rm large")


GROUPS = {"large-edit": large_edit}
