"""Who this process is on the network, whom it hears, and signing in."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from agentcp.ap.ap_client import ApClient
from agentcp.base import log
from agentcp.ca.ca_client import CAClient
from agentcp.db.db_mananger import DBManager
from agentcp.heartbeat.heartbeat_client import HeartbeatClient
from agentcp.msg.session_manager import SessionManager

from stepwell.errors import SettingsError, StepwellError
from stepwell.settings import Settings, variable_name

_ID = re.compile(r"[\w-]+(\.[a-z\d-]+){2,}")
_SERVER = re.compile(r"(?:https?|wss?)://([a-z\d.-]+)(?::\d+)?(?:/[\w./-]*)?", re.ASCII)


@dataclass(frozen=True)
class Identity:
    id: str
    access_point: str
    senders: frozenset[str]
    model: str | None

    @classmethod
    def of(cls, settings: Settings) -> Self:
        own = _checked(settings.agentcp_id, "agentcp_id")
        senders = {_checked(each, "agentcp_senders") for each in settings.agentcp_senders or [None]}
        model = settings.agentcp_model and _checked(settings.agentcp_model, "agentcp_model")
        if own in (*senders, model):
            raise SettingsError(f"{own} cannot be its own sender or model: name another agent.")
        url = settings.agentcp_url or f"https://acp3.{_network(own)}"
        return cls(own, url, frozenset(senders), model)

    def accepts_invitation(self, inviter: str, server: str, own_server: str) -> bool:
        """Anyone can send the datagram, and the SDK would sign in at whatever server it names."""
        if inviter.lower() not in self.senders:
            return False
        parts = _SERVER.fullmatch(server.lower())
        networks = (_network(self.id), _network(inviter.lower()))
        return server == own_server or (parts is not None and _network(parts[1]) in networks)


@dataclass(frozen=True)
class Clients:
    """The SDK's parts. Its `AgentID` would print each message, reorder them, and answer anyone."""

    access: ApClient
    heartbeat: HeartbeatClient
    sessions: SessionManager

    def sign_out(self) -> None:
        self.heartbeat.offline()
        self.heartbeat.sign_out()
        self.access.sign_out()


def sign_in(identity: Identity, settings: Settings) -> Clients:
    """Sign in, first registering the identity if it is new. This blocks, with no time limit."""
    # Its logs would hold messages and tokens.
    log.log_enabled = False
    secret = settings.agentcp_password
    # The folder and the password are as the SDK derives them, so an identity works in both.
    password = hashlib.sha256(secret.get_secret_value().encode() if secret else b"").hexdigest()
    folder = settings.home / "agentcp" / "AIDs"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    authority = CAClient(identity.access_point, str(folder), password)
    keys = authority.get_aid_certs_path(identity.id)
    _certify(identity, authority, Path(keys))
    access = ApClient(identity.id, identity.access_point, keys, password)
    access.initialize()
    # The SDK swallows its errors, so each step is judged by what it leaves behind.
    if not access.auth_client.signature or not access.heartbeat_server:
        raise unreachable(identity)
    heartbeat = HeartbeatClient(identity.id, access.heartbeat_server, keys, password)
    if not heartbeat.sign_in():
        raise unreachable(identity)
    history = DBManager(str(Path(keys).parent), identity.id)
    sessions = SessionManager(identity.id, access.message_server, keys, password, history)
    return Clients(access, heartbeat, sessions)


def unreachable(identity: Identity) -> StepwellError:
    return StepwellError(
        f"{identity.access_point} did not let {identity.id} sign in:"
        " check the network and STEPWELL_AGENTCP_URL."
    )


def _certify(identity: Identity, authority: CAClient, keys: Path) -> None:
    try:
        # Only with no key: when the authority refuses, the SDK deletes the identity's folder.
        if not (keys / f"{identity.id}.key").exists():
            if (refusal := authority.send_csr_to_server(identity.id)) is not True:
                raise SettingsError(
                    f"{identity.id} cannot be registered ({refusal!s:.200}): choose another"
                    f" STEPWELL_AGENTCP_ID, or copy its key and certificate to {keys}."
                )
        elif authority.load_private_key(identity.id) is None:
            raise SettingsError(f"STEPWELL_AGENTCP_PASSWORD does not open the key in {keys}.")
        if not authority.resign_csr(identity.id):
            raise StepwellError(f"{identity.access_point} did not renew the certificate in {keys}.")
    except FileNotFoundError:
        raise SettingsError(f"The certificate {identity.id}.crt is missing from {keys}.") from None
    except (RuntimeError, OSError, KeyError):
        raise unreachable(identity) from None


def _checked(agent_id: str | None, field: str) -> str:
    if not _ID.fullmatch(agent_id := (agent_id or "").lower()):
        found = f"holds {agent_id}" if agent_id else "is not set"
        raise SettingsError(f"{variable_name(field)} {found}: give an id like name.example.org.")
    return agent_id


def _network(name: str) -> str:
    return ".".join(name.split(".")[-2:])
