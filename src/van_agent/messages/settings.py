"""Errors and warnings about settings."""

import re
from pathlib import Path

from van_agent.domain.events import Message

# The config file.
FILE_UNREADABLE = Message("não foi possível ler a configuração: {cause}", "Confira o caminho e quem pode lê-lo.")
LOCATION = "{path}, linha {line_number}: {text}"
FILE_TOO_LARGE = Message("{path} passa de {limit} KiB", "Confira se é o arquivo de configuração certo.")
_SAVE_AS_UTF8 = "No Bloco de Notas, use Salvar como, com a codificação UTF-8."
FILE_NOT_UTF8 = Message("{path} não está em UTF-8", _SAVE_AS_UTF8)
VALUE_NOT_UTF8 = Message("{name} tem um acento que não está em UTF-8", f"{_SAVE_AS_UTF8} Depois confira o acento.")
THE_LINE = "a linha"
SCRIPT_AS_CONFIG = Message(
    '{path} tem linhas com "{keyword}", que são de um script, e um arquivo de configuração só tem linhas NOME=valor',
    "Troque o executável no script e rode-o com o argumento configurar, sem --config: o agente grava o arquivo.",
)
MALFORMED_LINE = Message(
    "não tem a forma NOME=valor", "Escreva uma variável por linha, sem aspas, e comentários após #."
)
JOINED_LINE = Message("há duas variáveis na mesma linha", "Escreva uma variável por linha.")
ESCAPED_PATH = Message(
    "{name} tem um caractere de controle ou uma barra invertida que as aspas alteram",
    r"Tire as aspas: dentro delas, \t, \r, \n, \v e \\ deixam de ser parte do caminho.",
)
HASH_IN_PATH = Message(
    '{name} tem " #", que iniciaria um comentário e cortaria o valor',
    "Se o # é parte dele, ponha o valor entre aspas simples; se é um comentário, passe-o para outra linha.",
)
REDEFINED = Message("{name} já foi definida, com outro valor", "Deixe só uma das linhas.")
STATUS_PREFIX_CHANGED = Message(
    "VAN_S3_PREFIX_STATUS não é status/, o único prefixo que o backend entende",
    "Tire a variável, a menos que o backend tenha sido alterado.",
)

BUCKET_ONLY_SELECTED = Message(
    "sem VAN_AGENT_LEDGER_DIR nem VAN_AGENT_STCP_*, o comando usaria só o bucket",
    "Fora da máquina do agente, bastam as variáveis VAN_S3_* e uma credencial de acesso.",
)
MACHINE_SELECTED = Message(
    "este computador conta como a máquina do agente, porque define {names}",
    "Se ele não é, tire essas variáveis, para usar só o bucket.",
)

# `configurar`.
SAVED_FILE_HEADER = (
    "# Configuração do van-agent, gravada por: van-agent configurar",
    "# Uma variável por linha, em UTF-8. Uma variável definida no ambiente prevalece sobre este arquivo.",
)
FILE_SAVED = Message(
    "{count} variáveis gravadas em {path}, que o agente passa a ler sozinho",
    "Se um script as define, apague dele essas linhas, ou elas prevalecem. Depois rode van-agent ensaio e "
    "van-agent situacao.",
)
FILE_EXISTS = Message("{path} já existe, e nada foi gravado", "Edite-o, ou mude o nome dele e repita o comando.")
FILE_UNWRITABLE = Message("nada foi gravado: {cause}", "Repita com uma conta que possa gravar na pasta do executável.")
NO_LAUNCHER = Message("o arquivo fica ao lado do executável, e python -m não tem um", "Rode van-agent configurar.")
UNSAVABLE_VALUE = Message(
    "{name} tem um caractere de controle ou ilegível, que o arquivo não comporta; nada foi gravado", "Corrija o valor."
)
KEY_PAIR_OMITTED = Message(
    "VAN_S3_ACCESS_KEY_ID e VAN_S3_SECRET_ACCESS_KEY não foram gravadas; sem elas, vale o papel do IAM da máquina",
    "Se a máquina não tem um, mantenha as duas no ambiente das tarefas, ou o bucket ficará inacessível.",
)
LIBRARY_VARIABLES_OMITTED = Message(
    "o arquivo não comporta estas variáveis, que podem afetar o acesso ao bucket e ao monitor: {names}",
    "Se é um script que as define, mantenha-o nas tarefas, ou defina-as no sistema.",
)
BUCKET_OMITTED = Message(
    "nenhuma variável do bucket está definida, e os ciclos precisam dele",
    "Acrescente VAN_S3_BUCKET e VAN_S3_REGION ao arquivo.",
)
MONITOR_SAVED = Message(
    "o arquivo contém VAN_AGENT_MONITOR_URL, um segredo: quem o lê pode simular um agente saudável",
    "Nas permissões do arquivo, deixe a leitura só para a conta das tarefas e os operadores.",
)

# The cause of an invalid value, which follows the variable's name.
JOINED_VALUE = "o valor contém outra variável; defina uma por linha"
QUOTED_PATH = "o caminho tem aspas ou um caractere de controle; escreva-o sem aspas"
UNEXPANDED_VARIABLE = '"{value}" tem uma variável, que o agente não expande; escreva o caminho absoluto por extenso'
RELATIVE_PATH = '"{value}" é um caminho relativo, que mudaria com a pasta de trabalho; escreva o caminho absoluto'
FILE_AS_DIRECTORY = "{path} é um arquivo; indique uma pasta"
NOT_PEM = "{path} não tem certificados em formato PEM; exporte-os como X.509 em Base 64"
SCRIPT_AS_CLIENT = "um .cmd ou .bat deixaria o cmd.exe alterar o filtro de nomes; indique o .exe do cliente"
BAD_INTEGER = '"{value}" não serve; use um número inteiro de {minimum} a {maximum}, só com algarismos'
BAD_URL = "use um endereço que comece com http:// ou https://, sem espaços, usuário nem senha"
BAD_REGEX = '"{value}" não é uma expressão regular do Python ({error}); corrija-a'
MISSING_KEY = "falta {variable}; defina as duas chaves, ou nenhuma para usar o papel da máquina"
OVERLAPPING_PREFIX = '"{prefix}" se sobrepõe a {variable} ("{other}"); separe os prefixos'
UNANCHORED_REGEX = '"{value}" não serve; a expressão precisa começar com ^ e terminar com $'
BAD_PREFIX = '"{value}" não serve; escreva como em "saida/", sem barra inicial, dupla ou invertida'
# By the type of the validation error, or by the variable whose pattern did not match.
_CAUSES = {
    "value_error": "{error}",
    "same_directory": "é a mesma pasta de {other_variable}; use pastas diferentes",
    "missing": "é obrigatória; defina-a",
    "bool_parsing": "use true ou false",
    "path_not_directory": "a pasta {value} não existe ou não está ao alcance desta conta; corrija o caminho",
    "path_not_file": "o arquivo {value} não existe ou não está ao alcance desta conta; corrija o caminho",
    "VAN_AGENT_STCP_PROFILE": '"{value}" não serve; use o nome do perfil, sem aspas',
    "VAN_AGENT_STCP_TRANSFER_LOG_GLOB": '"{value}" não serve; use só o nome, sem aspas, como em *.log.txt',
    "VAN_S3_BUCKET": '"{value}" não serve; use só o nome do bucket, sem s3:// nem barras',
    "VAN_S3_REGION": '"{value}" não serve; use um nome de região, como sa-east-1',
}


def describe_sources(path: Path | None, default_path: Path | None) -> Message:
    if path:
        return Message(f"as variáveis foram lidas do ambiente e de {path}", "Acrescente nele as que faltam.")
    return Message(
        f"só o ambiente foi lido, pois não existe {default_path or 'um arquivo de configuração padrão'}",
        "Use --config ARQUIVO ou, se um script define as variáveis, rode o comando por ele.",
    )


def describe_invalid_setting(name: str, error_type: str, **context: object) -> Message:
    template = _CAUSES.get(name if error_type == "string_pattern_mismatch" else error_type, "valor inválido")
    return Message(f"{name}: {template.format(**context)}")


def describe_unknown_name(name: str, line_number: int | None) -> Message:
    hint = "Confira a grafia."
    if name == "AWS_CA_BUNDLE":
        hint = "Use VAN_S3_CA_BUNDLE."
    elif not name.startswith("VAN_"):
        hint = "Este arquivo só define variáveis VAN_AGENT_* e VAN_S3_*."
    # A key pasted alone on its line can end in "=", and would then be taken for a name.
    shown_name = name if re.fullmatch(r"\w*_\w*|[A-Z]{1,15}", name) else "o nome"
    location = f", na linha {line_number} do arquivo," if line_number else ""
    return Message(f"{shown_name}{location} não é uma variável do agente, e não tem efeito", hint)
