"""The only import of faiss, which only approximate search needs."""

import os
import sys
from typing import Any


def import_faiss() -> Any:
    """Return the module `faiss`.

    On macOS, faiss and torch each bundle an OpenMP runtime, and loading a second one aborts the process. The two can
    coexist if that check is disabled and faiss starts no threads.
    """
    if sys.platform == "darwin":
        os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
    import faiss

    if sys.platform == "darwin":
        faiss.omp_set_num_threads(1)
    return faiss
