"""Writes the backend's golden file by running the real cycles: python -m tests.simulation.golden"""

import json
from pathlib import Path

from stcp_encenado.fake_client.scenario import Behaviour, Phase
from tests.simulation.client import ClientScenario, Termination
from tests.simulation.environment import Configuration, SimulationEnvironment
from tests.simulation.steps import AddInboundFile, AdvanceTime, OfferRetorno, QueueRemessa, RunAgent

GOLDEN_PATH = Path(__file__).parents[2] / "testdata" / "status-envelope.golden.json"


def generate_golden_file():
    """The simulated clock is fixed, so the text changes only when the agent does."""
    with SimulationEnvironment(Configuration(name_pattern=r"^PAG_\d+\.\d+_\d+\.REM$")) as environment:
        cases = [run_case(environment, *case) for case in _list_cases()]
    document = {
        "descricao": "Um envelope de cada tipo que o van-agent publica em status/. Os nomes são inventados.",
        "fonte": "Gerado pelos ciclos reais, com python -m tests.simulation.golden. Não edite à mão.",
        "casos": cases,
    }
    return json.dumps(document, ensure_ascii=False, indent=2) + "\n"


def _list_cases():
    """Each case is a title, a `tipo`, and steps that publish exactly one envelope."""
    remessas = [f"PAG_000000.18082026120000_{sequence:06}.REM" for sequence in range(1, 6)]
    retornos = [f"PAG_000000.18082026130000_{sequence:04}.RET" for sequence in range(1, 5)]
    cancellation = [_queue_remessa(remessas[4]), RunAgent("cancelar", name=remessas[4])]
    return [
        ("remessa transmitida", "remittance", _send_remessa(remessas[0])),
        ("remessa recusada pelo banco", "remittance", _send_remessa(remessas[1], behaviour=Behaviour.REFUSAL)),
        ("remessa recusada pelo nome", "remittance", _send_remessa("FORA_DO_PADRAO.TXT")),
        ("remessa duplicada", "duplicate", _send_remessa(remessas[0])),
        ("execução interrompida", "remittance", _interrupt_send(remessas[2], Phase.SENT)),
        ("execução interrompida, com cópia no BACKUP", "remittance", _interrupt_send(remessas[3], Phase.BACKED_UP)),
        ("remessa cancelada", "remittance", cancellation),
        ("retorno correlacionado", "reception", _receive_retorno(OfferRetorno(retornos[0], b"1"))),
        ("retorno ausente do log lido", "reception", _receive_retorno(AddInboundFile(retornos[1], b"2"))),
        ("retorno sem log do ciclo", "reception", _receive_retorno(OfferRetorno(retornos[2], b"3"), writes_log=False)),
        ("retorno duplicado", "reception", _receive_retorno(OfferRetorno(retornos[3], b"1"))),
    ]


def _queue_remessa(name):
    return QueueRemessa(name, f"{name} 0\r\n")


def _send_remessa(name, **scenario):
    return [_queue_remessa(name), RunAgent("transmissao", scenarios=(ClientScenario(**scenario),))]


def _interrupt_send(name, phase):
    steps = _send_remessa(name, behaviour=Behaviour.HANG, hang_phase=phase, termination=Termination.KILLED_WITH_AGENT)
    return [*steps, RunAgent("transmissao")]


def _receive_retorno(arrival_step, **scenario):
    return [arrival_step, RunAgent("recepcao", scenarios=(ClientScenario(**scenario),))]


def run_case(environment, title, case_type, steps):
    earlier_envelopes = environment.s3.get_contents("status/")
    for step in (AdvanceTime(5), *steps):
        step.apply(environment)
    ((key, data),) = environment.s3.get_contents("status/").items() - earlier_envelopes.items()
    envelope = json.loads(data)
    is_sent = case_type == "remittance" and envelope["situacao"] == "transmitido"
    return {"nome": title, "tipo": case_type, "contaComoTransmissao": is_sent, "chave": key, "envelope": envelope}


if __name__ == "__main__":
    GOLDEN_PATH.write_bytes(generate_golden_file().encode())
