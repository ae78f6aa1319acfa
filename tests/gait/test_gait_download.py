import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from titra import TitraError, gait
from titra.cli import main

FILES = {"control1.ts": b"1.1\n", "park1.ts": b"1.2\n", "park1.hea": b"header\n", "../escape.ts": b"1.3\n"}


@pytest.fixture
def served(tmp_path):
    folder = tmp_path / "served" / "1.0.0"
    folder.mkdir(parents=True)
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
    sums = "".join(f"{hashlib.sha256(content).hexdigest()} {name}\n" for name, content in FILES.items())
    (folder / "SHA256SUMS.txt").write_text(sums)
    return folder


@pytest.fixture
def address(served, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/1.0.0"
        server.shutdown()


def held(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_strides_are_fetched_once_and_the_force_on_request(served, address, tmp_path, capsys):
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["gait", "download", "--out", str(tmp_path / "db"), "--address", address])
    assert "Hausdorff" in capsys.readouterr().out
    assert held(tmp_path / "db") == {name: FILES[name] for name in ["control1.ts", "park1.ts"]}
    assert not (tmp_path / "escape.ts").exists()
    (served / "control1.ts").unlink()
    assert len(gait.download(tmp_path / "db", raw=True, address=address)) == 3
    assert held(tmp_path / "db")["park1.hea"] == FILES["park1.hea"]


def test_a_corrupt_file_is_not_kept(served, address, tmp_path):
    (served / "park1.ts").write_bytes(b"1.9\n")
    with pytest.raises(TitraError, match=r"park1\.ts does not match its checksum"):
        gait.download(tmp_path / "db", address=address)
    assert list(held(tmp_path / "db")) == ["control1.ts"]


def test_a_users_own_file_is_not_replaced(address, tmp_path):
    (tmp_path / "park1.ts").write_bytes(b"mine")
    with pytest.raises(TitraError, match=r"park1\.ts differs"):
        gait.download(tmp_path, address=address)
    assert (tmp_path / "park1.ts").read_bytes() == b"mine"


def test_a_wrong_address_is_named(address, tmp_path):
    with pytest.raises(TitraError, match=r"Cannot fetch .*/absent/SHA256SUMS\.txt"):
        gait.download(tmp_path / "db", address=f"{address}/absent")
