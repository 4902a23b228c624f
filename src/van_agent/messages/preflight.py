"""The lines of `ensaio` and `agendamento`."""

from van_agent.domain.events import Message

LOG_DIRECTORY = "pasta do log"
OWN_OUTBOUND_DIRECTORIES = "preparo e retidos"
EMPTY_OUTBOUND = "SAÍDA vazia"
NEW_LOG_LINES = "linhas novas no log"
BLOCK = "bloqueio"
ACCOUNT = "conta"

GRANT_ACCESS = "Confira o caminho e se a conta que roda o agente pode ler, criar e excluir arquivos nele."
SETTINGS_VALID = Message("as variáveis VAN_AGENT_* são válidas")
READABLE = "{directory} pode ser lida"
MODIFIABLE = "{directory} aceita criar e excluir arquivos"
ON_SAME_VOLUME = "{directory} aceita criar e excluir arquivos, no mesmo volume"
ON_OTHER_VOLUME = Message(
    "{directory} não está no volume de {sibling_directory}", "Ela não pode ser um ponto de montagem."
)
NO_FILES = "nenhum arquivo à espera de envio"
HAS_FILES = "há {count} arquivo(s): {names}"
RECORD_COUNT = "{remessa_count} registro(s) de remessa e {retorno_count} de retorno em {directory}"
EMPTY_LEDGER_HINT = "Se esta instalação já enviou remessas, VAN_AGENT_LEDGER_DIR está errada."
RECEPTION_NOT_CONFIGURED = Message(
    "as pastas não estão configuradas",
    "A recepção precisa de VAN_AGENT_STCP_INBOUND_DIR e VAN_AGENT_STCP_RECEIVED_DIR.",
)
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
BLOCK_LIFTED = Message("desfeito; a fila SERÁ PAGA no próximo ciclo. O motivo era: {reason}")
BLOCK_LIFTED_UNDER_PAUSE = Message("desfeito. O motivo era: {reason}")
STILL_PAUSED = Message("a transmissão continua em pausa", "Só --modo=retomar a encerra.")
MONITOR_WORKED = Message("respondeu ao teste, que não altera o estado dele")
MONITOR_NOT_CONFIGURED = Message("não está configurado: sem VAN_AGENT_MONITOR_URL, ninguém é avisado de um problema")
BUCKET_NOT_TESTED = Message("o ensaio não o testa; para isso, rode --modo=situacao")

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
ENVIRONMENT_HINT = "As tarefas só as verão se forem do sistema ou da conta delas; prefira o arquivo de --config."
