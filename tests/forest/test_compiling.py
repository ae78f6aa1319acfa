import os
import subprocess
import sys

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features

from titra.forest import growing, walking
from titra.forest.growing import Rules
from titra.forest.trees import Trees, average, grow, tabulate, tabulate_rows

KERNEL = """
import helper
from titra.forest.compiling import kernel

SIZE = helper.SIZE

@kernel(uses=[helper.Marker])
def size():
    return SIZE

print(size(), len(size.stats.cache_hits))
"""

PACKING = """
import numpy as np
from numba import njit
from titra.forest.lanes import load, pack, splat

@njit
def keep_positive(values):
    pack(values, 0, load(values, 0), splat(0.0) < load(values, 0))

values = np.float32([3, -1, -2, 4, 1, -5, 9, -2, -6, -5, 3, 5, -8, -9, -7, 2])
keep_positive(values)
print(*values[:7].astype(int))
"""


def run(script, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    done = subprocess.run([sys.executable, script], env=inherited | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.skipif(sys.platform != "linux", reason="the user's cache is placed by XDG_CACHE_HOME")
def test_kernels_are_cached_wherever_they_can_be_and_never_go_stale(tmp_path):
    script, helper, blocked = tmp_path / "script.py", tmp_path / "helper.py", tmp_path / "__pycache__"
    script.write_text(KERNEL)
    helper.write_text("SIZE = 1\nclass Marker: ...")
    # A file where the folder would be stops even root from writing there.
    blocked.touch()
    assert run(script, XDG_CACHE_HOME=str(blocked)) == "1 0"
    home = str(tmp_path / "home")
    assert [run(script, XDG_CACHE_HOME=home) for _ in range(2)] == ["1 0", "1 1"]
    helper.write_text("SIZE = 2\nclass Marker: ...")
    assert run(script, XDG_CACHE_HOME=home) == "2 0"


@pytest.mark.parametrize("features", ["", "+avx2"])
def test_lanes_are_packed_on_older_processors(tmp_path, features):
    if features and features not in get_host_cpu_features().flatten().split(","):
        pytest.skip("this processor lacks AVX2")
    (tmp_path / "script.py").write_text(PACKING)
    assert run(tmp_path / "script.py", NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=features) == "3 4 1 9 3 5 2"


def read_only(array):
    return np.broadcast_to(array, array.shape)


def narrow(array):
    return array.astype(np.float32 if array.dtype.kind == "f" else np.int16)


def test_no_kind_of_array_compiles_a_kernel_again():
    rng = np.random.default_rng(0)
    for rows, kind, size in [
        (9, np.array, 2.0),
        (1, np.asfortranarray, 2),
        (40, read_only, np.int64(2)),
        (20, narrow, 2),
    ]:
        x, ones, point = kind(rng.random((rows, rows))), kind(np.ones(rows)), kind(np.arange(rows))
        grown = grow(x, x[:, 0], ones, 2, Rules(size, 2, size, 1, 9, np.True_, False), rng, point)
        trees = Trees(read_only(grown.trees.nodes), grown.trees.roots) if kind is read_only else grown.trees
        leaves = kind(trees.leaves(x))
        tabulate(leaves, point, point, x[:, 0], (trees.leaf_count, rows))
        average(leaves, kind(tabulate_rows(leaves, x, trees.leaf_count)).astype(float, copy=False))
    for kernel in (growing.grow_tree, walking.find_leaves, walking.add_to_leaves, walking.add_rows_to_leaves):
        assert len(kernel.signatures) == 1, kernel
    # Tables keep their precision, since converting one would cost more than reading it.
    precisions = [signature[1].dtype for signature in walking.average_leaves.signatures]
    assert len(precisions) == len(set(precisions))
