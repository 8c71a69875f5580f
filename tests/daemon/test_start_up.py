import subprocess
import sys
from pathlib import Path

import placecell.daemon

LOADED = "import sys, placecell.daemon.shell.daemon; print(*sys.modules)"


def test_every_kernel_is_compiled_by_the_daemons_imports_and_so_before_it_is_ready():
    loaded = subprocess.run([sys.executable, "-c", LOADED], capture_output=True, text=True, check=True)
    root = Path(placecell.daemon.__file__).resolve().parents[1]
    with_kernels = {
        ".".join(["placecell", *path.relative_to(root).with_suffix("").parts])
        for folder in ("daemon", "maps", "drivers")
        for path in (root / folder).rglob("*.py")
        if "@kernel(" in path.read_text()
    }
    assert with_kernels
    assert with_kernels - set(loaded.stdout.split()) == set()
