"""Rules of the architecture that import-linter does not check."""

import ast
import subprocess
import sys
import textwrap

from conftest import ROOT
from lipread_core.checkpoints.lookup import SHIPPED_RUNS_DIRECTORY


def run_python(code):
    return subprocess.check_output([sys.executable, "-c", textwrap.dedent(code)], text=True)


def list_imported_modules(code):
    return set(run_python(f"import sys; {code}; print(*sys.modules)").split())


def test_listing_imports_no_heavy_library():
    modules = list_imported_modules("import lipread_core.cli as cli; cli.list_entries()")
    assert not modules & {"torch", "pandas", "numpy", "streamlit"}


def test_browsing_results_imports_no_torch():
    modules = list_imported_modules(
        "import lipread_core as lr; lr.evaluate('grid-words').to_dict()"
    )
    assert not modules & {"torch", "streamlit"}


def test_inference_changes_no_global_state(drawn_dataset):
    output = run_python("""
        import logging, os, sys
        import cv2, numpy, torch

        def get_state():
            logger = logging.getLogger("lipread")
            return {
                "handlers": (logger.handlers[:], logging.root.handlers[:], logger.level),
                "threads": (torch.get_num_threads(), cv2.getNumThreads()),
                "random": (torch.get_rng_state().tolist(), numpy.random.get_state()[1].tolist()),
                "torch": (torch.is_grad_enabled(), torch.backends.cudnn.benchmark),
            }

        symbols = []
        sys.addaudithook(lambda event, args: event == "ctypes.dlsym" and symbols.append(args[1]))
        state_before = get_state()

        import lipread_core as lr
        run = lr.load_run("drawn-words")
        run.predict(run.clip(run.predictions.iloc[0]))

        state_after = get_state()
        print([key for key in state_before if state_before[key] != state_after[key]])
        print("mallopt" in symbols)

        # The control: the hook does notice a change of the allocator.
        import platform
        from lipread_core.utils.allocator import tune_allocator
        tune_allocator()
        print("mallopt" in symbols or platform.libc_ver()[0] != "glibc")
    """)
    assert output.splitlines() == ["[]", "False", "True"]


def test_only_tasks_branch_on_task_names():
    task_names = {"words", "sentences", "speaking", "frame-words"}
    branches = []
    for path in [*ROOT.glob("lipread_core/**/*.py"), *ROOT.glob("workbench/**/*.py")]:
        if path.parent.name == "tasks":
            continue
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if not isinstance(node, ast.Compare | ast.Match):
                continue
            constants = {child.value for child in ast.walk(node) if isinstance(child, ast.Constant)}
            if constants & task_names and "task" in ast.unparse(node):
                branches.append(f"{path.name}:{node.lineno}")
    assert branches == []


def test_shipped_runs_are_small():
    assert 0 < sum(file.stat().st_size for file in SHIPPED_RUNS_DIRECTORY.rglob("*")) < 15e6
