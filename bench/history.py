"""Builds the state of an installation that has run for years: ledger, journal, logs, BACKUP, archive and bucket."""

import dataclasses
import hashlib
import io
import itertools
import json
import os
import random
import sys
import tarfile
from datetime import UTC, datetime, time, timedelta

from harness import generate_content

from stcp_encenado.fake_client.scenario import DEFAULT_PROFILE
from stcp_encenado.fake_client.transfer_log import Operation, format_line
from stcp_encenado.sandbox.samples import format_remessa_name, format_retorno_name

SECONDS_PER_DAY = 86400
CONTROL_PREFIX = "processados/_van-agent/"


@dataclasses.dataclass(frozen=True)
class HistoryParameters:
    days: int
    remessas_per_day: int
    retornos_per_day: int
    cycles_per_day: int
    seed: int


def build_history(installation, bucket, parameters):
    """Write `parameters.days` days of successful cycles, ending yesterday."""
    for directory in ("diario", "recepcao"):
        (installation.ledger_directory / directory).mkdir(parents=True)
    installation.archive_directory.mkdir()
    today = datetime.combine(datetime.now().astimezone(), time()).astimezone()
    for index in range(parameters.days):
        day = _DayBuilder(installation, parameters, today - timedelta(days=parameters.days - index), index)
        day.write_state(bucket)
        if (index + 1) % 100 == 0:
            print(f"history: {index + 1} of {parameters.days} days", file=sys.stderr, flush=True)


def add_closed_incidents(installation, bucket, start_index, end_index):
    """Give each remessa in that range of BACKUP's names an incident, and the decision that closed it."""
    objects = []
    for path in sorted(installation.backup_directory.iterdir())[start_index:end_index]:
        name, timestamp = path.stem, datetime.fromtimestamp(int(path.stat().st_mtime), UTC)
        name_hash, kind = _compute_sha256(name.encode()), "envio-interrompido"
        incident = {"tipo": kind, "arquivo": name, "abertaEm": _format_utc(timestamp)}
        decision = {"decisao": "resolver", "arquivo": name, "horario": incident["abertaEm"], "resultado": "ciente"}
        decision |= {"motivo": "histórico sintético", "usuario": "bench", "maquina": "bench"}
        stem = f"{CONTROL_PREFIX}ocorrencias/{name_hash}/{kind}.{_compute_sha256(b'')[:16]}"
        objects += [
            (f"{stem}.aberta", _encode_json(incident), timestamp),
            (f"{stem}.encerrada", _encode_json(decision), timestamp),
            (f"{CONTROL_PREFIX}decisoes/{name_hash}/000001", _encode_json(decision), timestamp),
        ]
    if len(objects) != 3 * (end_index - start_index):
        raise SystemExit(f"--closed-incidents {end_index} exceeds the number of remessas in the history")
    for batch in itertools.batched(objects, 600, strict=False):
        _upload_objects(bucket, batch)


class _DayBuilder:
    def __init__(self, installation, parameters, midnight, day_index):
        self._installation, self._parameters = installation, parameters
        self._midnight, self._day_index = midnight, day_index
        self._random = random.Random(f"{parameters.seed} {day_index}")
        self._objects, self._log_lines, self._journal_entries = [], [], []

    def write_state(self, bucket):
        parameters = self._parameters
        for sequence, timestamp in self._generate_arrivals(parameters.remessas_per_day):
            self._add_remessa(format_remessa_name(timestamp, sequence), timestamp)
        for sequence, timestamp in self._generate_arrivals(parameters.retornos_per_day):
            self._add_retorno(format_retorno_name(timestamp, sequence), timestamp)
        for index in range(parameters.cycles_per_day):
            self._add_idle_cycles(self._midnight + timedelta(days=index / parameters.cycles_per_day))

        day_end = self._midnight + timedelta(seconds=SECONDS_PER_DAY - 1)
        log_path = self._installation.log_directory / f"{self._midnight:%Y%m%d}.log.txt"
        _write_file(log_path, b"".join(sorted(self._log_lines, key=lambda line: line[:14])), day_end)
        entries = sorted(self._journal_entries, key=lambda entry: entry["horario"])
        journal_path = self._installation.ledger_directory / "diario" / f"{self._midnight:%Y-%m-%d}.jsonl"
        _write_file(journal_path, "".join(json.dumps(entry) + "\n" for entry in entries).encode(), day_end)
        _upload_objects(bucket, self._objects)

    def _generate_arrivals(self, count):
        """Return `count` pairs of a sequence number and a time between 08:00 and 18:00."""
        offsets = sorted(self._random.randrange(8 * 3600, 18 * 3600) for _ in range(count))
        timestamps = (self._midnight + timedelta(seconds=offset) for offset in offsets)
        return enumerate(timestamps, start=self._day_index * count + 1)

    def _add_remessa(self, name, timestamp):
        data = generate_content(name, self._parameters.seed)
        fields = {"arquivo": name, "sha256": _compute_sha256(data), "registradoEm": _format_utc(timestamp)}
        fields["token"] = self._random.randbytes(16).hex()
        record = fields | {"estado": "done", "situacao": "transmitido", "concluidoEm": fields["registradoEm"]}
        record_path = self._installation.ledger_directory / f"{_compute_sha256(name.encode())}.json"
        _write_file(record_path, _encode_json(record), timestamp)
        _write_file(self._installation.backup_directory / f"{name}.{timestamp:%Y%m%d%H%M%S}000", data, timestamp)
        lines = self._add_log_lines(
            timestamp, (Operation.SEND_START, Operation.SEND_END), f"cliente\\saida\\{name}", len(data)
        )
        index_entry = {"sha256": fields["sha256"], "arquivos": [name]}
        self._objects += [
            (f"processados/{name}", data, timestamp),
            (f"{CONTROL_PREFIX}conteudos/{fields['sha256']}.json", _encode_json(index_entry), timestamp),
            (f"{CONTROL_PREFIX}reservas/{name}.json", _encode_json(fields | {"maquina": "bench"}), timestamp),
            (f"status/{name}.json", _encode_json(_build_envelope(name, "transmitido", timestamp, lines)), timestamp),
        ]
        self._add_journal_result(timestamp, "transmissao", name, "transmitido")

    def _add_retorno(self, name, timestamp):
        data, key = generate_content(name, self._parameters.seed), f"retorno/{name}"
        fields = {"sha256": _compute_sha256(data), "chave": key}
        record = fields | {"arquivo": name, "estado": "done"}
        record |= dict.fromkeys(("registradoEm", "concluidoEm"), _format_utc(timestamp))
        record_path = self._installation.ledger_directory / "recepcao" / f"{fields['sha256']}.json"
        _write_file(record_path, _encode_json(record), timestamp)
        _write_file(self._installation.archive_directory / name, data, timestamp)
        operations = (Operation.RECEIVE_START, Operation.RECEIVE_END)
        lines = self._add_log_lines(timestamp, operations, f"cliente\\entrada\\{name}", len(data))
        envelope = _build_envelope(name, "recepcao", timestamp, lines)
        envelope["recepcao"] = fields | {"correlacionado": True, "logDoCicloLido": True}
        envelope_key = f"status/recepcao-{timestamp.astimezone(UTC):%Y%m%dT%H%M%SZ}-{name}.json"
        self._objects += [(key, data, timestamp), (envelope_key, _encode_json(envelope), timestamp)]
        self._add_journal_result(timestamp, "recepcao", name, "recebido")

    def _add_idle_cycles(self, timestamp):
        """An idle transmission runs no client; an idle reception connects."""
        self._add_log_lines(timestamp, (Operation.CONNECTION_START, Operation.CONNECTION_END))
        for mode in ("transmissao", "recepcao"):
            self._add_journal_entry(timestamp, mode, evento="inicio")
            self._add_journal_entry(timestamp, mode, evento="fim", codigoDeSaida=0)

    def _add_log_lines(self, timestamp, operations, file_path="", size=0):
        lines = [format_line(timestamp, code, DEFAULT_PROFILE, file_path=file_path, size=size) for code in operations]
        self._log_lines += lines
        return [line.decode("cp1252").removesuffix("\r\n") for line in lines]

    def _add_journal_result(self, timestamp, mode, name, result):
        fields = {"evento": "resultado", "nivel": "ok", "assunto": name, "dados": {"resultado": result}}
        self._add_journal_entry(timestamp, mode, **fields)

    def _add_journal_entry(self, timestamp, mode, **fields):
        entry = {"horario": _format_utc(timestamp), "modo": mode, "processo": 1, "texto": "histórico sintético"}
        self._journal_entries.append(entry | fields)


def _build_envelope(name, status, timestamp, log_lines):
    return {
        "arquivo": name,
        "executadoEm": _format_utc(timestamp),
        "situacao": status,
        "detalhe": "histórico sintético",
        "exitCode": 0,
        "logTransferencia": log_lines,
    }


def _upload_objects(bucket, objects):
    """Upload one tar archive for MinIO to extract. Unlike a put, that sets each object's modification time."""
    if not objects:
        return
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for key, data, modified_at in objects:
            member = tarfile.TarInfo(key)
            member.size, member.mtime = len(data), int(modified_at.timestamp())
            archive.addfile(member, io.BytesIO(data))
    metadata = {"snowball-auto-extract": "true"}
    bucket.client.put_object(Bucket=bucket.name, Key="history.tar", Body=buffer.getvalue(), Metadata=metadata)
    stored_at = bucket.client.head_object(Bucket=bucket.name, Key=key)["LastModified"]
    assert stored_at == modified_at, f"{key} has LastModified {stored_at}, expected {modified_at}"


def _write_file(path, data, modified_at):
    path.write_bytes(data)
    os.utime(path, (modified_at.timestamp(), modified_at.timestamp()))


def _encode_json(document):
    return (json.dumps(document, ensure_ascii=False, indent=2) + "\n").encode()


def _compute_sha256(data):
    return hashlib.sha256(data).hexdigest()


def _format_utc(timestamp):
    return f"{timestamp.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
