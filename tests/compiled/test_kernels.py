import ast
from pathlib import Path

import stream_engine

KERNELS = {"kernel", "brief_kernel"}


def test_no_kernel_is_called_from_compiled_code():
    """Its caller would round one way when freshly compiled, and another when loaded from the cache."""
    checked = 0
    for path in Path(stream_engine.__file__).parent.rglob("*.py"):
        functions = [node for node in ast.parse(path.read_bytes()).body if isinstance(node, ast.FunctionDef)]
        marks = {function: set(map(ast.unparse, function.decorator_list)) for function in functions}
        kernels = {function.name for function in functions if marks[function] & KERNELS}
        for function in functions:
            if marks[function] & {*KERNELS, "inline", "view"}:
                checked += 1
                used = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
                assert not used & kernels, f"{path.name}: {function.name}"
    assert checked > 100
