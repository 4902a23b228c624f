"""The IAM policies in docs/, on a server that enforces them."""

import json
import re
from datetime import timedelta
from pathlib import Path

import boto3
import pytest
from botocore.exceptions import ClientError

from stcp_encenado.sandbox.samples import make_sample_content
from tests.support.samples import INVALID_NAME, SHARED_PREFIX, A, B, C, D, X, Y

AGENT_POLICY, OPERATOR_POLICY, READ_ONLY_POLICY = (
    (Path(__file__).parents[2] / "docs" / f"politica-{name}.json").read_text("utf-8")
    for name in ("iam", "operador", "leitura")
)
PREFIXES = ["saida/", "processados/", SHARED_PREFIX, "falhas/", "retorno/", "status/"]
# MinIO copies a tagged object without these, which AWS documents as required.
UNENFORCED_STATEMENTS = {"LerEtiquetas", "CopiarEtiquetas"}


def get_enforced_actions(policy_text):
    """By statement."""
    statements = json.loads(policy_text)["Statement"]
    return {item["Sid"]: item["Action"] for item in statements if item["Sid"] not in UNENFORCED_STATEMENTS}


def apply_policy(agent, server, omitted_statement=None, policy_text=AGENT_POLICY):
    """Give `agent` temporary credentials that have the policy and nothing else, and return a client with them."""
    policy = json.loads(policy_text.replace("NOME-DO-BUCKET", agent.bucket.name))
    policy["Statement"] = [statement for statement in policy["Statement"] if statement["Sid"] != omitted_statement]
    endpoint, key_id, secret = server
    sts = boto3.client(
        "sts", "us-east-1", endpoint_url=endpoint, aws_access_key_id=key_id, aws_secret_access_key=secret
    )
    role = {"RoleArn": "arn:aws:iam::000000000000:role/van-agent", "RoleSessionName": "test"}
    credentials = sts.assume_role(**role, Policy=json.dumps(policy))["Credentials"]
    agent.variables |= {
        "VAN_S3_ACCESS_KEY_ID": None,
        "VAN_S3_SECRET_ACCESS_KEY": None,
        "AWS_ACCESS_KEY_ID": credentials["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": credentials["SecretAccessKey"],
        "AWS_SESSION_TOKEN": credentials["SessionToken"],
    }
    keys = (credentials[name] for name in ("AccessKeyId", "SecretAccessKey", "SessionToken"))
    return boto3.Session(*keys, "us-east-1").client("s3", endpoint_url=endpoint)


def list_allowed_prefixes(bucket, send_request):
    allowed_prefixes = []
    for prefix in PREFIXES:
        try:
            send_request(Bucket=bucket.name, Key=f"{prefix}teste")
            allowed_prefixes.append(prefix)
        except ClientError as error:
            assert error.response["Error"]["Code"] == "AccessDenied"
    return allowed_prefixes


def create_history(agent, proxy):
    """A is sent, B is under review, C and D are held, and X is received."""
    agent.enqueue_remessas(A)
    agent.offer_retornos(X)
    agent.run_modes("transmissao", "recepcao")
    agent.enqueue_remessas(B, C, D)
    for name in (C, D):
        proxy.backdate_object(f"saida/{name}", timedelta(days=3))
    agent.run_mode("transmissao", behaviour="sumico")


def test_every_mode_works_with_the_policy_alone(agent, minio_server):
    apply_policy(agent, minio_server)
    agent.enqueue_remessas(A)
    agent.offer_retornos(X, Y)
    assert agent.run_modes("transmissao", "recepcao", "situacao") == [0, 0, 0]
    agent.enqueue_remessas(A, B)
    agent.enqueue_remessas(C, data=make_sample_content(A))
    agent.offer_retornos(X, data=b"other bytes")
    assert agent.run_modes("transmissao", "recepcao", behaviour="recusa") == [0, 0]
    assert [agent.run_decision(mode, C).exit_code for mode in ("liberar", "cancelar")] == [0, 0]
    assert [agent.run_mode("conferir", "--arquivo", name).exit_code for name in (A, X)] == [0, 0]
    assert agent.run_mode("extrato").exit_code == 0
    assert len(agent.list_envelopes()) == 7 and not agent.list_queued_names()


def test_tagged_object_is_moved_with_its_tags(agent, minio_server):
    apply_policy(agent, minio_server)
    client, bucket_name = agent.bucket.client, agent.bucket.name
    for name in (A, INVALID_NAME):
        client.put_object(Bucket=bucket_name, Key=f"saida/{name}", Body=name.encode(), Tagging="antivirus=limpo")
    assert agent.run_mode("transmissao").exit_code == 0 and not agent.list_queued_names()
    for key in (f"processados/{A}", f"falhas/{INVALID_NAME}"):
        assert client.get_object_tagging(Bucket=bucket_name, Key=key)["TagSet"] == [
            {"Key": "antivirus", "Value": "limpo"}
        ]


@pytest.mark.parametrize(
    ("policy_text", "action", "expected_prefixes"),
    [
        (AGENT_POLICY, "s3:GetObjectTagging", ["saida"]),
        (AGENT_POLICY, "s3:PutObjectTagging", ["processados", "falhas"]),
        (OPERATOR_POLICY, "s3:GetObjectTagging", ["saida"]),
        (OPERATOR_POLICY, "s3:PutObjectTagging", ["falhas"]),
    ],
    ids=["agent-get", "agent-put", "operator-get", "operator-put"],
)
def test_policy_grants_the_tagging_actions_of_a_copy(policy_text, action, expected_prefixes):
    (statement,) = (statement for statement in json.loads(policy_text)["Statement"] if statement["Action"] == action)
    assert re.findall(r"NOME-DO-BUCKET/(\w+)/\*", str(statement["Resource"])) == expected_prefixes


@pytest.mark.parametrize(("statement", "action"), get_enforced_actions(AGENT_POLICY).items())
def test_each_statement_is_needed_and_its_absence_is_named(agent, minio_server, statement, action):
    apply_policy(agent, minio_server, statement)
    assert action in agent.run_mode("situacao").output and not agent.bucket.list_keys()
    agent.enqueue_remessas(A)
    result = agent.run_mode("transmissao")
    assert result.exit_code == 70 and action in result.output


def test_operator_policy_runs_every_decision_and_cannot_queue_a_file(agent, laptop, proxy, minio_server):
    create_history(agent, proxy)
    client = apply_policy(laptop, minio_server, policy_text=OPERATOR_POLICY)
    decisions = [("pausar",), ("retomar",), ("liberar", C), ("cancelar", D)]
    assert [laptop.run_decision(*arguments).exit_code for arguments in decisions] == [0] * 4
    assert laptop.run_decision("resolver", B, result="enviado").exit_code == 0
    assert agent.run_mode("transmissao").exit_code == 0 and laptop.run_modes("situacao", "extrato") == [0, 0]
    agent.assert_final_state(C, "transmitido", delivery_count=1)
    agent.assert_final_state(D, "falha", delivery_count=0)
    assert list_allowed_prefixes(agent.bucket, client.put_object) == [SHARED_PREFIX, "falhas/", "status/"]
    assert list_allowed_prefixes(agent.bucket, client.delete_object) == ["saida/"]


@pytest.mark.parametrize(("statement", "action"), get_enforced_actions(OPERATOR_POLICY).items())
def test_cancellation_needs_each_statement_of_the_operator_policy(agent, laptop, minio_server, statement, action):
    agent.run_mode("transmissao")
    agent.enqueue_remessas(A)
    apply_policy(laptop, minio_server, statement, OPERATOR_POLICY)
    result = laptop.run_decision("cancelar", A)
    assert result.exit_code == 70 and action in result.output


def test_read_only_policy_runs_the_read_modes_and_changes_nothing(agent, laptop, proxy, minio_server):
    create_history(agent, proxy)
    client = apply_policy(laptop, minio_server, policy_text=READ_ONLY_POLICY)
    assert laptop.list_open_incidents() == [(B, "revisao"), (C, "suspensao"), (D, "suspensao")]
    assert "ERRO" not in laptop.run_mode("situacao").output and laptop.run_mode("extrato").exit_code == 0
    assert [laptop.get_conclusion(name) for name in (A, B, C, X)] == ["enviado", "desconhecido", "na-fila", "recebido"]
    assert laptop.run_decision("pausar").exit_code == 70
    for send_request in (client.put_object, client.delete_object):
        assert list_allowed_prefixes(agent.bucket, send_request) == []
