import pytest
from mock_server import mock_server


@pytest.fixture
def server(network, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with mock_server(network) as mock:
        mock.options = {"base_url": mock.url, "progress": False}
        yield mock
