"""The lines of `ensaio` and `agendamento`."""

import enum

from van_agent.domain.events import Message
from van_agent.messages.common import CHECK_LOG_SETTINGS, Subject

DIRECTORY_LABELS = {
    "ledger_dir": Subject.LEDGER,
    "stcp_log_dir": "pasta do log",
    "stcp_outbound_dir": "SAÍDA, preparo e retidos",
    "stcp_backup_dir": Subject.BACKUP,
    "stcp_inbound_dir": "ENTRADA e chegadas",
    "stcp_received_dir": Subject.ARCHIVE,
}
NEW_LOG_LINES = "linhas novas no log"
BLOCK = "bloqueio"
ACCOUNT = "conta"
NAME_RULES = "padrão de nomes"
HISTORY = "histórico"
CLIENT_OPTIONS = "opções do cliente"

GRANT_ACCESS = "Confira o caminho e se a conta que roda o agente pode ler, criar e excluir arquivos nele."
SETTINGS_VALID = Message("as variáveis VAN_AGENT_* são válidas")
ACCESS_GRANTED = Message("esta conta tem o acesso necessário a {directory}")
ON_OTHER_VOLUME = Message("{directory} não está no volume de {sibling}", "Ela não pode ser um ponto de montagem.")
NO_FILES = Message("nenhum arquivo à espera de envio")
HAS_FILES = Message(
    "há {count} arquivo(s): {names}",
    "Mova-os à mão para fora das pastas do cliente, sem rodá-lo: ele envia tudo o que há na SAÍDA. "
    "Cada um PODE TER SIDO PAGO; antes de pagar de novo, rode:",
)
RESTART_MISSING = Message("falta a pasta {directory}", "Crie-a: sem ela, o cliente recusa os retornos (412 ou 413).")
RECORD_COUNT = "{remessas} registro(s) de remessa e {retornos} de retorno em {directory}"
EMPTY_LEDGER_HINT = "Se esta instalação já enviou remessas, VAN_AGENT_LEDGER_DIR está errada."
RECEPTION_NOT_CONFIGURED = Message(
    "as pastas não estão configuradas",
    "A recepção precisa de VAN_AGENT_STCP_INBOUND_DIR e VAN_AGENT_STCP_RECEIVED_DIR.",
)
OVERRIDE_HINT = "Tire essas variáveis do script ou do sistema, ou as correções no arquivo não terão efeito."
ELEVATED = Message(
    "este ensaio roda como administrador, e a tarefa agendada não",
    "Repita-o em um Prompt de Comando comum, com a conta da tarefa: as permissões podem ser outras.",
)
PROBE_WORKED = Message("o cliente rodou sem erro, com um filtro que não envia nada")
PROBE_SKIPPED = Message("não foi testada; corrija o que está acima e repita o ensaio")
NO_NEW_LINES = Message(
    "nenhuma do nosso perfil",
    "Talvez o cliente não registre conexões ociosas. Confira VAN_AGENT_STCP_PROFILE e a pasta do log.",
)
BLOCK_LIFTED = Message(
    "desfeito nesta máquina. O motivo era: {reason}",
    "Se não houver pausa, a fila SERÁ PAGA no próximo ciclo. O ensaio não vê a pausa no bucket; van-agent situacao vê.",
)
BLOCK_KEPT_REASON = "a conexão funciona, mas o histórico contradiz VAN_AGENT_STCP_BACKUP_DIR"
MONITOR_TEST_BODY = "Máquina: {machine}\nModo: ensaio\nTeste do monitor; não altera o estado.\n"
MONITOR_WORKED = Message("respondeu ao teste, que não altera o estado dele")
MONITOR_NOT_CONFIGURED = Message("não está configurado: sem VAN_AGENT_MONITOR_URL, ninguém é avisado de um problema")
BUCKET_NOT_TESTED = Message("o ensaio não o testa; para isso, rode van-agent situacao")


class Assumption(enum.StrEnum):
    """The value is the `premissa` of --json, and the subject of the line."""

    LAYOUT = "formato do log"
    PROFILE = "perfil no log"
    OUTBOUND = "SAÍDA do cliente"
    INBOUND = "ENTRADA do cliente"
    BACKUP = "BACKUP do cliente"
    SIZE = "tamanho no log"
    LONG_NAMES = "nomes longos"


VERDICT_LABELS = {"provada": "provado", "nao-provada": "não provado", "contradita": "CONTRADITO"}
LAYOUT_PROVEN = Message("as colunas estão onde o agente as lê")
LAYOUT_UNPROVEN = Message(
    "não há linha legível em {glob}, na pasta {directory}",
    f"Sem o log, uma recusa vira revisao. No cliente, grave-o em arquivo de texto, não em ODBC. {CHECK_LOG_SETTINGS}",
)
LAYOUT_SHIFTED = Message(
    'as colunas estão deslocadas: as linhas de conexão têm "{digits}" no campo do arquivo, que deveria estar vazio',
    f"Os retornos iriam para a quarentena. {CHECK_LOG_SETTINGS} Se estão certas, não ative as tarefas: "
    "nenhuma configuração corrige isto, e quem mantém o agente precisa ver o log.",
)
PROFILE_PROVEN = Message('o log tem linhas de "{profile}"')
PROFILE_UNPROVEN = Message('o log não tem linhas de "{profile}"', "O primeiro arquivo deve deixá-las.")
PROFILE_DIFFERS = Message(
    'o log não tem linhas recentes de "{profile}", só de {others}',
    "Se um desses é o nosso perfil, ponha o nome dele em VAN_AGENT_STCP_PROFILE.",
)
DIRECTORY_PROVEN = Message("o último arquivo do log passou por {logged}")
DIRECTORY_DIFFERS = Message(
    "{variable} é {configured}, mas o último arquivo do log passou por {logged}",
    "Mude {variable} para {logged} e repita o ensaio.",
)
DIRECTORY_UNPROVEN = {
    Assumption.OUTBOUND: Message(
        "o log recente não mostra a pasta de nenhum envio",
        "Compare {variable} com o perfil do cliente. Se estiver errada, a primeira remessa termina em falha.",
    ),
    Assumption.INBOUND: Message(
        "o log recente não mostra a pasta de nenhum retorno, ou a recepção não está configurada",
        "Compare {variable} com o perfil do cliente. Se estiver errada, o primeiro retorno não chega ao bucket.",
    ),
}
_CHECK_BACKUP = (
    "Confira VAN_AGENT_STCP_BACKUP_DIR, e que o backup está ligado no perfil do cliente e no tipo de arquivo. "
    "Senão, a próxima remessa é paga e fica em revisao."
)
BACKUP_PROVEN = Message("{copy} é a cópia do último envio do log")
BACKUP_UNPROVEN = Message("o log recente não tem envio concluído", _CHECK_BACKUP)
BACKUP_LACKS_COPY = Message("não achei cópia de {name}, o último envio; ela pode ter sido apagada", _CHECK_BACKUP)
BACKUP_DIFFERS = Message(
    "VAN_AGENT_STCP_BACKUP_DIR é {configured}, mas a cópia de {name}, o último envio, está em {found}",
    "Mude VAN_AGENT_STCP_BACKUP_DIR para {found} e repita o ensaio. Senão, cada remessa é paga e fica em revisao.",
)
SIZE_PROVEN = Message("o log e a cópia do último envio têm os mesmos {size} bytes")
SIZE_UNPROVEN = Message("não há cópia de um envio para comparar", "Repita o ensaio depois da primeira remessa.")
SIZE_DIFFERS = Message(
    "o log diz {size} para {name}, e a cópia tem {copy_size} bytes",
    "Um retorno menor do que o log diz vai para a quarentena. No cliente, confira que as conversões estão desligadas.",
)
_CHECK_LONG_NAMES = "Os nomes longos devem estar ligados no perfil do cliente, ou a remessa é recusada com 001101."
LONG_NAMES_PROVEN = Message("o cliente enviou {name}, de mais de 26 caracteres")
LONG_NAMES_UNPROVEN = Message("o log recente não tem envio de nome com mais de 26 caracteres", _CHECK_LONG_NAMES)
LONG_NAMES_REFUSED = Message("o cliente recusou {name} pelo comprimento do nome", _CHECK_LONG_NAMES)
CHECK_MANUALLY = Message(
    "o histórico não as mostra",
    "Confira à mão: a senha está gravada; as conversões de nome, codificação e fim de linha estão desligadas; "
    "a tarefa agendada do fabricante, que envia toda a SAÍDA, foi removida. "
    "Veja também se ele aceita um retorno reenviado.",
)
MISREPORTED = Message(
    "consta como {status}, mas o {source} mostra que FOI ENVIADA",
    "Avise a tesouraria para não pagar de novo. Confirme com o banco e, se ainda não registrou a resposta, rode:",
)
LAST_NAME_REFUSED = Message(
    "a última remessa enviada, {name}, hoje seria RECUSADA, e uma recusa é definitiva",
    "Confira VAN_AGENT_NAME_PATTERN e VAN_AGENT_NAME_MAX_LENGTH. "
    "Se a mudança é proposital, o aviso some no próximo envio.",
)
ONLY_RECENT_RECORDS = "Só as remessas dos últimos {days} dias foram comparadas com o BACKUP e o log."

TASK_DESCRIPTIONS = {
    "transmissao": "van-agent: envia ao banco as remessas da fila.",
    "recepcao": "van-agent: traz os retornos do banco para o bucket.",
}
REGISTER_COMMAND = 'schtasks /Create /TN "van-agent-{mode}" /XML {path} /RU CONTA /RP *'
REGISTER_WITH = Message("registre com: {command}")
REGISTRATION = "para registrar"
REGISTRATION_NOTE = Message(
    "troque CONTA pela conta do Windows que roda o cliente STCP, e use um Prompt de Comando de administrador",
    'A senha é pedida na hora. A conta precisa do direito "Fazer logon como um trabalho em lotes" '
    '("Log on as a batch job").',
)
UNSCHEDULABLE_PATH = Message(
    "o caminho {path} tem {character}, que o Agendador de Tarefas alteraria ou recusaria", "Use outra pasta."
)
ENVIRONMENT_VARIABLES = "variáveis que vieram do ambiente"
ENVIRONMENT_HINT = (
    "As tarefas só as verão se forem do sistema ou da conta delas. Prefira o arquivo de van-agent configurar."
)
