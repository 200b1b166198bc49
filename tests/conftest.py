import pytest

from tests.servers import minio_port, relay, s3  # noqa: F401 (fixtures)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TSVQ_MODEL_PATH", raising=False)
    monkeypatch.delenv("TSVQ_CATALOG", raising=False)
    return tmp_path
