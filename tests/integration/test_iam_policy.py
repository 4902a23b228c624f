"""The IAM policy in docs/, on a server that enforces it."""

import json
import re
from pathlib import Path

import boto3
import pytest

from stcp_encenado.sandbox.samples import make_sample_content
from tests.support.samples import INVALID_NAME, A, B, C, X, Y

POLICY_TEXT = (Path(__file__).parents[2] / "docs" / "politica-iam.json").read_text("utf-8")
ACTION_BY_STATEMENT = {statement["Sid"]: statement["Action"] for statement in json.loads(POLICY_TEXT)["Statement"]}
# MinIO copies a tagged object without these, which AWS documents as required.
UNENFORCED_STATEMENTS = {"LerEtiquetas", "CopiarEtiquetas"}


def apply_policy(agent, server, omitted_statement=None):
    """Give the agent temporary credentials that have the documented policy and nothing else."""
    policy = json.loads(POLICY_TEXT.replace("NOME-DO-BUCKET", agent.bucket.name))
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
    ("action", "expected_prefixes"),
    [("s3:GetObjectTagging", ["saida"]), ("s3:PutObjectTagging", ["processados", "falhas"])],
)
def test_policy_grants_the_tagging_actions_of_a_copy(action, expected_prefixes):
    (statement,) = (statement for statement in json.loads(POLICY_TEXT)["Statement"] if statement["Action"] == action)
    assert re.findall(r"NOME-DO-BUCKET/(\w+)/\*", str(statement["Resource"])) == expected_prefixes


@pytest.mark.parametrize("statement", sorted(ACTION_BY_STATEMENT.keys() - UNENFORCED_STATEMENTS))
def test_each_statement_is_needed_and_its_absence_is_named(agent, minio_server, statement):
    apply_policy(agent, minio_server, statement)
    agent.enqueue_remessas(A)
    result = agent.run_mode("transmissao")
    assert result.exit_code == 70 and ACTION_BY_STATEMENT[statement] in result.output
