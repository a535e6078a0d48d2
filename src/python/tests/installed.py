"""Run by scripts/test-clients in a folder that the package was installed into."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path.cwd()))

import tickweir

package = Path(tickweir.__file__).parent
assert package.parent == Path.cwd()
assert (package / "py.typed").exists() and (package / "_native.pyi").exists()

Path("tickweir.toml").write_text('[[table]]\nname = "t"\ncolumns = ["time timestamp", "p money"]\n')
Path("t.csv").write_text("time,p\n2024-01-02T09:30:00,10.01\n")
frames = tickweir.replay(tables="t", config="tickweir.toml", table_files={"t": "t.csv"})
assert frames["t"].to_polars()["p"].to_list() == [10.01]
print(f"installed and working: {package}")
