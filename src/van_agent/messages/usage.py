"""The help, and errors in the command line."""

import textwrap
from typing import NamedTuple

from van_agent.domain.events import Message


class ModeHelp(NamedTuple):
    options: str
    summary: str
    details: str


MODE_HELP = {
    "transmissao": ModeHelp(
        "",
        "Envia o que está na fila. MOVIMENTA DINHEIRO.",
        "Envia as remessas da mais antiga para a mais nova, cada nome no máximo uma vez, e publica cada desfecho.",
    ),
    "recepcao": ModeHelp(
        "", "Busca os retornos no banco e os guarda no bucket.", "Continua a funcionar com a transmissão em pausa."
    ),
    "ensaio": ModeHelp(
        "",
        "Testa a instalação, sem enviar nada. Se passar, DESFAZ O BLOQUEIO.",
        "Confere as pastas, o registro, a conexão com o banco e o monitor, e compara a configuração com o log e o "
        "BACKUP do cliente. Não usa o bucket. Desfeito um bloqueio, a fila volta a ser "
        "paga no ciclo seguinte; para evitar isso, use antes van-agent pausar. Não desfaz uma pausa.",
    ),
    "configurar": ModeHelp(
        "",
        "Grava a configuração em vigor em van-agent.env.",
        "O arquivo fica ao lado do executável, que passa a lê-lo sem --config. Se um script define as variáveis, "
        "rode por ele: van.cmd configurar. Nunca substitui um arquivo, e não grava as chaves de acesso ao bucket.",
    ),
    "agendamento": ModeHelp(
        "--destino PASTA",
        "Grava as duas tarefas para o Agendador de Tarefas do Windows.",
        "Só grava os arquivos XML, e mostra os comandos que os registram.",
    ),
    "situacao": ModeHelp(
        "",
        "Diz se está tudo bem e, se não, o que fazer.",
        "Lista cada ocorrência aberta, com o comando que a encerra. Não altera nada.",
    ),
    "conferir": ModeHelp(
        "--arquivo NOME",
        "Reúne tudo o que se sabe de um arquivo.",
        "NOME também pode ser um caminho, uma chave do bucket ou um endereço s3://. Não altera nada.",
    ),
    "extrato": ModeHelp(
        "[--de DATA] [--ate DATA] [--destino ARQUIVO]",
        "Diz o que saiu e o que chegou num período, e lista a fila.",
        "DATA é 31/01/2027, 31-01-27, 2027-01-31, ontem ou hoje, que é o padrão das duas. ARQUIVO termina em .csv, "
        "para o Excel, ou em .html, para ler e imprimir. Não altera nada.",
    ),
    "pausar": ModeHelp(
        "--motivo TEXTO",
        "Para de enviar, depois do envio em andamento.",
        "Vale para todas as máquinas, até van-agent retomar. A recepção continua. Na máquina do agente, funciona "
        "mesmo sem o bucket; as outras só sabem da pausa quando ele voltar.",
    ),
    "retomar": ModeHelp(
        "[--motivo TEXTO]", "Encerra a pausa, em todas as máquinas.", "A fila volta a ser paga no ciclo seguinte."
    ),
    "cancelar": ModeHelp(
        "--arquivo NOME --motivo TEXTO",
        "Tira da fila uma remessa que ainda não saiu.",
        "Publica falha, e o backend pode então descartá-la; o motivo vai no envelope. Se ela pode ter saído, nada "
        "muda. Funciona no meio de um ciclo. --arquivo pode ser repetido.",
    ),
    "liberar": ModeHelp(
        "(--arquivo NOME | --todos) --motivo TEXTO",
        "Deixa pagar uma remessa suspensa.",
        "Ela será paga no ciclo seguinte. --arquivo pode ser repetido. --todos libera só as suspensas pelo tempo na "
        "fila, e nunca as de conteúdo repetido.",
    ),
    "resolver": ModeHelp(
        "(--arquivo NOME | --todos) --resultado enviado|nao-enviado|ciente --motivo TEXTO",
        "Registra o que uma pessoa apurou, e encerra as ocorrências.",
        "Uma revisao só se encerra com enviado ou nao-enviado; até lá, ciente tira o monitor do alerta. "
        "Nenhum envelope muda. --arquivo pode ser repetido, e --todos só vale com ciente.",
    ),
}
_GENERAL_HELP = """\
Uso: van-agent MODO [opções]

Leva remessas do bucket ao banco, pelo cliente STCP, e traz os retornos.

Modos:
{modes}

De situacao em diante, os modos funcionam em qualquer computador, só com o bucket:
defina VAN_S3_BUCKET e VAN_S3_REGION, e deixe de fora VAN_AGENT_LEDGER_DIR e as
VAN_AGENT_STCP_*. As decisões, de pausar em diante, valem para todas as máquinas.

Opções:
  --config ARQUIVO   Lê as variáveis deste arquivo, e não do van-agent.env que fica ao
                     lado do executável. As do ambiente prevalecem.
  --json             Responde com um único documento JSON.
  --version          Mostra a versão.
  --help             Mostra esta ajuda ou, depois de um modo, as opções dele:
                     --arquivo, --todos, --motivo, --resultado, --de, --ate, --destino.

Maiúsculas e acentos só importam nos nomes de arquivo. --modo=MODO também funciona.

Códigos de saída:
  0    O trabalho foi feito, mesmo que com remessas em falha, em revisao ou suspensas.
  70   Algo deu errado durante a execução, ou a decisão não pôde ser aplicada.
  78   Comando ou configuração errados, ou um bloqueio ou pausa à espera de uma pessoa.

Instalação nova? Comece por:   van-agent ensaio
Algo errado? Comece por:       van-agent situacao
O manual de operação é o arquivo operacao.md, na pasta docs."""

_SEE_HELP = "Veja van-agent --help."
_SEE_MODE_HELP = "Veja van-agent {mode} --help."
UNKNOWN_OPTION = Message("a opção {option} não existe", _SEE_HELP)
BAD_OPTION_USAGE = Message("a opção {option} está sem valor, ou não aceita um", _SEE_HELP)
OPTION_AS_VALUE = Message('--{option} está sem valor: "{value}" é outra opção', f"Nada foi feito. {_SEE_HELP}")
EXTRA_ARGUMENT = Message(
    'sobrou o argumento "{argument}"',
    f"Cada valor vem depois da sua opção, entre aspas se tiver espaços. {_SEE_MODE_HELP}",
)
PLACEHOLDER_AS_REASON = Message("--motivo: TEXTO é só o exemplo do comando", "Troque-o pelo motivo da decisão.")
SEVERAL_MODES = Message("há mais de um modo no comando: {modes}", "Use só um. Se há um script, veja se ele fixa -modo.")
NEEDS_ONE_VALUE = Message("--{option} precisa de um valor, e só de um", _SEE_HELP)
VALUE_TOO_LONG = Message("--{option} passa de {limit} caracteres", "Use um valor mais curto.")
MISSING_MODE = Message("falta o modo, como em van-agent situacao", f"Use um destes: {{modes}}. {_SEE_HELP}")
UNKNOWN_MODE = Message('o modo "{mode}" não existe', f"Use um destes: {{modes}}. {_SEE_HELP}")
MISSING_OPTION = Message("falta --{option}", _SEE_MODE_HELP)
FOREIGN_OPTION = Message("--{option} só vale com {modes}", _SEE_MODE_HELP)
ALL_WITH_NAMES = Message("use --arquivo ou --todos, e não os dois", _SEE_MODE_HELP)
ALL_WITH_RESULT = Message("--todos só vale com --resultado ciente", "Indique cada arquivo com --arquivo.")
BAD_RESULT = Message('--resultado: "{value}" não serve', "Use enviado, nao-enviado ou ciente.")
BAD_DATE = Message('--{option}: "{value}" não é uma data válida', "Use 31/01/2027, 2027-01-31, hoje ou ontem.")
REVERSED_PERIOD = Message(
    "--de ({start:%d/%m/%Y}) é posterior a --ate ({end:%d/%m/%Y})",
    "O dia vem antes do mês, e a data que faltar vale hoje.",
)
BAD_STATEMENT_FILE = Message('--destino: "{value}" não termina em .csv nem em .html', "Escreva como em extrato.csv.")


def format_help(mode: str) -> str:
    if mode in MODE_HELP:
        options, summary, details = MODE_HELP[mode]
        usage = " ".join(filter(None, (f"Uso: van-agent {mode}", options, "[--config ARQUIVO] [--json]")))
        return f"{usage}\n\n{summary}\n\n{textwrap.fill(details, 88, break_on_hyphens=False)}"
    return _GENERAL_HELP.format(modes="\n".join(f"  {name:13} {item.summary}" for name, item in MODE_HELP.items()))
