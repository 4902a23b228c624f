"""A network whose TLS inspection presents certificates from a private authority."""

import ssl

import pytest
import trustme

from tests.support.fault_proxy import FaultProxy
from tests.support.http_server import MonitorServer
from tests.support.samples import A

pytestmark = pytest.mark.usefixtures("skip_backoff")


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def ca_bundle_path(authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return tmp_path / "ca.pem"


def build_server_context(authority, host="127.0.0.1"):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(host).configure_cert(context)
    return context


def test_certificate_error_names_the_setting_that_fixes_it(agent, authority, ca_bundle_path):
    agent.enqueue_remessas(A)
    with FaultProxy(agent.bucket.server.endpoint, build_server_context(authority)) as proxy:
        agent.variables["VAN_S3_ENDPOINT"] = proxy.url
        result = agent.run_mode("transmissao")
        assert result.exit_code == 70 and "VAN_S3_CA_BUNDLE" in result.output and not proxy.requests
        assert agent.run_mode("transmissao", VAN_S3_CA_BUNDLE=ca_bundle_path).exit_code == 0
    agent.assert_final_state(A, "transmitido", delivery_count=1)


def test_ca_bundle_does_not_disable_the_host_name_check(agent, authority, ca_bundle_path):
    with FaultProxy(agent.bucket.server.endpoint, build_server_context(authority, "outro.invalid")) as proxy:
        result = agent.run_mode("transmissao", VAN_S3_ENDPOINT=proxy.url, VAN_S3_CA_BUNDLE=ca_bundle_path)
    assert result.exit_code == 70 and not proxy.requests


def test_ca_bundle_that_is_not_pem_is_a_configuration_error(agent):
    result = agent.run_mode("transmissao", VAN_S3_CA_BUNDLE=agent.ini_path)
    assert result.exit_code == 78 and "VAN_S3_CA_BUNDLE" in result.output


@pytest.mark.parametrize("trust_store", ["system", "botocore", "setting"])
def test_heartbeat_verifies_the_certificate_against_every_trust_store(
    agent, authority, ca_bundle_path, monkeypatch, trust_store
):
    with MonitorServer(build_server_context(authority)) as monitor:
        agent.variables["VAN_AGENT_MONITOR_URL"] = monitor.ping_url
        result = agent.run_mode("transmissao")
        assert result.exit_code == 0 and "monitor" in result.output and not monitor.requests
        if trust_store == "system":
            monkeypatch.setenv("SSL_CERT_FILE", str(ca_bundle_path))
        elif trust_store == "setting":
            agent.variables["VAN_S3_CA_BUNDLE"] = ca_bundle_path
        else:
            monkeypatch.setattr("botocore.httpsession.get_cert_path", lambda verify: str(ca_bundle_path))
        agent.run_mode("transmissao")
    assert monitor.list_pings() == [""]


def test_unusable_config_file_still_reaches_a_monitor_behind_tls_inspection(agent, authority, ca_bundle_path, tmp_path):
    with MonitorServer(build_server_context(authority)) as monitor:
        variables = {"VAN_AGENT_MONITOR_URL": monitor.ping_url, "VAN_S3_CA_BUNDLE": ca_bundle_path}
        assert agent.run_mode("transmissao", "--config", tmp_path / "absent.env", **variables).exit_code == 78
    assert monitor.list_pings() == ["/fail"]
