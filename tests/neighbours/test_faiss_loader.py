import os
import sys
from unittest.mock import Mock

from reid.neighbours.faiss_loader import import_faiss


def test_import_faiss_limits_threads_on_macos(monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", faiss := Mock())
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(sys, "platform", "darwin")
    import_faiss()
    faiss.omp_set_num_threads.assert_called_once_with(1)
    assert os.environ == {"KMP_DUPLICATE_LIB_OK": "TRUE"}
