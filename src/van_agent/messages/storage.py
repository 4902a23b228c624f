"""Bucket errors."""

from van_agent.domain.events import Message
from van_agent.domain.storage import Action

NO_CREDENTIALS = Message(
    "nenhuma credencial foi encontrada",
    "Associe um papel do IAM à máquina, ou defina VAN_S3_ACCESS_KEY_ID e VAN_S3_SECRET_ACCESS_KEY.",
)
TLS_FAILED = Message(
    "a conexão segura (TLS) falhou, em geral por um certificado não reconhecido",
    "Se a rede inspeciona TLS, indique em VAN_S3_CA_BUNDLE um arquivo PEM com o certificado raiz dela.",
)
CONNECTION_FAILED = Message(
    "a conexão falhou ({error_type})",
    "Se persistir, confira a rede, VAN_S3_REGION e, se estiver definida, VAN_S3_ENDPOINT.",
)
FOREIGN_RESPONSE = Message(
    "a resposta não é a de um servidor S3",
    "Um proxy ou filtro de rede pode estar respondendo no lugar do bucket: libere o acesso e confira VAN_S3_ENDPOINT.",
)
LIBRARY_ERROR = Message("{error}")
CORRUPT_OBJECT = Message(
    "o objeto {key}, no bucket, está ilegível ou passa de 1 MiB", "Descubra quem o gravou; o agente não o altera."
)
CONDITIONS_IGNORED = Message(
    "o bucket aceitou em {key} uma gravação condicional que devia recusar; nele, duas máquinas pagariam em dobro",
    "Use um servidor que cumpra If-None-Match e If-Match no PUT, e confira VAN_S3_ENDPOINT e qualquer proxy.",
)
KEY_TAKEN = Message("o objeto {key} já existe no bucket")
COPY_UNCONFIRMED = Message("a cópia de {source} para {target} não se confirmou; a origem foi mantida")
CHANGED_DURING_REQUEST = Message("o objeto {key} mudou ou sumiu do bucket durante a operação")

# Without s3:ListBucket, S3 answers 403 for a key that merely does not exist.
_VERBS_AND_PERMISSIONS = {
    Action.CONNECT: ("abrir", "s3:ListBucket"),
    Action.LIST: ("listar", "s3:ListBucket"),
    Action.HEAD: ("consultar", "s3:GetObject e s3:ListBucket"),
    Action.GET: ("baixar", "s3:GetObject e s3:ListBucket"),
    Action.PUT: ("gravar", "s3:PutObject e s3:GetObject"),
    Action.COPY: ("copiar para", "s3:GetObject e s3:PutObject"),
    Action.DELETE: ("remover", "s3:DeleteObject e s3:GetObject"),
}


def describe_failure(action: Action, key: str, cause: Message) -> Message:
    return Message(f"no bucket, não foi possível {_VERBS_AND_PERMISSIONS[action][0]} {key}: {cause.text}", cause.hint)


def describe_response(action: Action, key: str, status: int, code: str) -> Message:
    hint = ""
    if code in ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "RequestTimeTooSkewed"):
        hint = "Confira as credenciais do bucket e o relógio da máquina."
    elif code == "InvalidObjectState":
        hint = "O objeto está em uma classe de arquivamento: restaure-o e reveja as regras de ciclo de vida do bucket."
    elif not code and (action is not Action.HEAD or status == 404):
        hint = FOREIGN_RESPONSE.hint
    elif status == 403:
        hint = (
            f"Conceda ao agente {_VERBS_AND_PERMISSIONS[action][1]}. Se ele já tem, confira a chave KMS, a política "
            "do bucket e, para objetos com tags, s3:GetObjectTagging e s3:PutObjectTagging."
        )
    elif code in ("NoSuchBucket", "PermanentRedirect"):
        hint = "Confira VAN_S3_BUCKET, VAN_S3_REGION e VAN_S3_ENDPOINT."
    return describe_failure(action, key, Message(f"HTTP {status} {code}".rstrip(), hint))
