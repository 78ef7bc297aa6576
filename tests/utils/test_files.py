import threading
from concurrent.futures import ThreadPoolExecutor

from reid.utils.files import write_with


def test_write_with_never_interleaves_concurrent_writes(tmp_path):
    barrier, path = threading.Barrier(4), tmp_path / "output"

    def write_file(chunk):
        def write_chunk_twice(stream):
            for _ in range(2):
                stream.write(chunk)
                stream.flush()
                barrier.wait(timeout=10)

        write_with(path, write_chunk_twice)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_file, [b"a", b"bb", b"ccc", b"dddd"]))
    assert len(set(path.read_bytes())) == 1 and len(list(tmp_path.iterdir())) == 1
