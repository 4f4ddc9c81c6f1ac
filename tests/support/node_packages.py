"""Running a script beside the sandbox's Node packages, to learn what Bluesky's own code does."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from at_mcp.sandbox.launcher import LAUNCHER


def run_script(script, given):
    """The JSON that `script` prints when it reads `given` as JSON."""
    subprocess.run(["bash", LAUNCHER, "--install"], check=True, stdin=subprocess.DEVNULL)
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = Path(os.environ.get("TESTNET_CACHE") or caches / "at-mcp-testnet")
    manifests = (Path(LAUNCHER).with_name(name) for name in ("package.json", "package-lock.json"))
    digest = subprocess.check_output("cksum", input=b"".join(map(Path.read_bytes, manifests)))
    cache = root / digest.split()[0].decode()
    node = shutil.which(cache / "node_modules/.bin/node") or "node"
    output = subprocess.check_output([node, script], input=json.dumps(given).encode(), cwd=cache)
    return json.loads(output)
