import os
import re
import subprocess
from datetime import datetime, timedelta
from pathlib import Path
from xml.etree import ElementTree

import pytest

from stcp_encenado.sandbox.environment import find_executable
from tests.support.samples import A


def read_tasks(directory):
    trees = {path.stem.removeprefix("van-agent-"): ElementTree.parse(path) for path in directory.iterdir()}
    return {mode: {node.tag.partition("}")[2]: node.text for node in tree.iter()} for mode, tree in trees.items()}


def test_two_tasks_are_safe_and_their_command_works(agent):
    config, directory = (
        agent.write_config_file().rename(agent.root_directory / "R&D's.env"),
        agent.root_directory / "tarefas",
    )
    result = agent.wait_for_exit(agent.start_process("agendamento", "--config", config, "--destino", directory))
    assert result.exit_code == 0 and result.output.count("schtasks /Create") == 2 and "AVISO" not in result.output
    for path in directory.iterdir():
        assert path.read_bytes().startswith(
            b"\xff\xfe<\0"
        ) and agent.bucket.server.secret_access_key not in path.read_text("utf-16")
    tasks = read_tasks(directory)
    for mode, task in tasks.items():
        assert (task["Interval"], task["MultipleInstancesPolicy"], task["LogonType"]) == (
            "PT5M",
            "IgnoreNew",
            "Password",
        )
        assert task["DisallowStartIfOnBatteries"] == task["StopIfGoingOnBatteries"] == "false"
        assert task["Command"] == f'"{find_executable("van-agent")}"' and Path(task["WorkingDirectory"]) == Path.cwd()
        assert task["Arguments"] == f'--config "{config}" --modo={mode}'
    start_times = [datetime.fromisoformat(tasks[mode]["StartBoundary"]) for mode in ("transmissao", "recepcao")]
    assert start_times[1] - start_times[0] == timedelta(seconds=150)

    agent.enqueue_remessas(A)
    command_line = f"{tasks['transmissao']['Command']} {tasks['transmissao']['Arguments']}"
    subprocess.run(command_line, shell=os.name != "nt", env=agent.build_environment(), check=True, capture_output=True)
    assert agent.list_delivered_names() == [A]


def test_time_limit_follows_the_client_timeout(agent):
    limits = []
    for seconds in (900, 3600):
        agent.run_mode(
            "agendamento", "--destino", agent.root_directory / "tarefas", VAN_AGENT_STCP_TIMEOUT_SECONDS=seconds
        )
        limits.append(read_tasks(agent.root_directory / "tarefas")["recepcao"]["ExecutionTimeLimit"])
    assert limits == ["PT74M", "PT164M"]


def test_settings_that_a_task_might_not_inherit_are_named(agent):
    result = agent.run_mode("agendamento", "--destino", agent.root_directory / "tarefas")
    assert result.exit_code == 0 and "VAN_S3_SECRET_ACCESS_KEY" in result.output


@pytest.mark.parametrize("file_name", ["%TEMP%.env", "a\ufffe.env", "a\uffff.env"], ids=ascii)
def test_path_that_the_scheduler_would_rewrite_or_xml_cannot_hold_is_refused(agent, file_name):
    config_path, directory = agent.root_directory / file_name, agent.root_directory / "tarefas"
    agent.write_config_file().rename(config_path)
    assert agent.run_mode("agendamento", "--config", config_path, "--destino", directory).exit_code == 78
    assert not directory.exists()


def test_instructions_name_the_batch_logon_right(agent):
    assert re.search(
        "(?i)trabalho em lote|batch job", agent.run_mode("agendamento", "--destino", agent.root_directory).output
    )
