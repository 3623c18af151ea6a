import re
from pathlib import Path

import textstack

ORDER = ["base", "table", "neural", "features", "members", "training", "model", "pipeline", "insight"]


def test_imports_point_back_along_the_flow():
    root = Path(textstack.__file__).parent
    forwards = {
        (str(path.relative_to(root)), imported)
        for position, package in enumerate(ORDER)
        for path in (root / package).rglob("*.py")
        for imported in re.findall(
            r"^\s*(?:from|import) textstack\.(\w+)", path.read_text("utf-8"), re.MULTILINE
        )
        if imported not in ORDER[: position + 1]
    }
    assert not forwards
