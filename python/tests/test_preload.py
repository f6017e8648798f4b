import sys

import pytest

from _flyte_elastic.agent import preload


@pytest.mark.parametrize(
    ("files", "frameworks"),
    [
        ({"train.py": "import os\nos.environ['A'] = 'b'\nimport lightning.pytorch as pl"}, ["lightning"]),
        (
            {"train.py": "from a.b import main", "a/b.py": "from . import c", "a/c.py": "import transformers"},
            ["transformers"],
        ),
        ({"train.py": "from ours import main", "site-packages/ours/__init__.py": "import lightning"}, ["lightning"]),
        ({"train.py": "import torch, logs", "site-packages/logs.py": "import lightning"}, []),
        ({"train.py": "def later():\n    import lightning\nif TYPE_CHECKING:\n    import transformers"}, []),
        ({"train.py": "import a", "a.py": "import train, b", "b.py": "not Python at all"}, []),
    ],
)
def test_the_frameworks_that_a_script_leads_to_are_preloaded(tmp_path, monkeypatch, files, frameworks):
    for name, source in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    monkeypatch.setattr(sys, "path", ["torchrun's folder", str(tmp_path / "site-packages")])
    target = preload.of_command([sys.executable, "-u", str(tmp_path / "train.py")])
    assert [module for module in target.modules if "." not in module] == ["torch", *frameworks]


def test_what_is_no_python_source_starts_cold():
    with pytest.raises(preload.NotWarm, match="missing is not a file of Python source"):
        preload.of_command([sys.executable, "-u", "-m", "missing"])
