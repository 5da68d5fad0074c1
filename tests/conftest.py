"""One JAX compilation cache for a run, shared by its test processes and by those that they start."""

import os
import shutil
import tempfile

# JAX writes an entry in place. A process that meets half of one warns, and compiles the program itself.
HALF_WRITTEN = "ignore:Error reading persistent compilation cache"


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", HALF_WRITTEN)
    if "TSCM_CACHE_DIR" in os.environ:  # the developer's own, or that of the run's first process
        return
    folder = tempfile.mkdtemp(prefix="tscm-tests-")
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    os.environ["TSCM_CACHE_DIR"] = folder
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", folder)
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    os.environ["PYTHONWARNINGS"] = ",".join(filter(None, [os.environ.get("PYTHONWARNINGS"), HALF_WRITTEN]))
