"""The operator's settings. Field `max_steps` is the variable `STEPWELL_MAX_STEPS`."""

import difflib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote, urlsplit

import platformdirs
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
)

from stepwell.clock import check_zone
from stepwell.environment import read_environment
from stepwell.errors import SettingsError
from stepwell.hosts import read_host_entry
from stepwell.scope import current_owner, current_secrets
from stepwell.text import storable

DEEPSEEK_URL = "https://api.deepseek.com"
UNPREFIXED = ("deepseek_api_key", "serpapi_api_key")
# What other programs call these settings. The nearest spelling would point to the wrong one.
_OTHER_NAMES = {
    "STEPWELL_API_BASE": "STEPWELL_MODEL_URL",
    "STEPWELL_BASE_URL": "STEPWELL_MODEL_URL",
    "STEPWELL_MODEL_NAME": "STEPWELL_MODEL",
    "STEPWELL_API_KEY": "STEPWELL_MODEL_KEY, or STEPWELL_API_KEYS for the server's callers",
}
_CURES = {
    "int_parsing": "write a whole number with no commas or units",
    "float_parsing": "write a number with no commas or units",
    "bool_parsing": "write true or false",
}


def _items(text: str) -> list[str]:
    return [item.strip() for item in re.split("[,，]", text) if item.strip()]


def _split(value: object) -> object:
    return _items(value) if isinstance(value, str) else value


def _split_urls(value: object) -> object:
    # One URL may hold commas, as between its recipients.
    return re.split(r"[,，;\s]+(?=\w+://)", value.strip(",; ")) if isinstance(value, str) else value


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must be an address that starts with http:// or https://")
    return url.rstrip("/")


def _check_key(key: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]+", key.get_secret_value()):
        raise ValueError("a key holds only ASCII letters, digits and signs, with no spaces")
    return key


def _check_name(name: str) -> str:
    if storable(name) != name:
        raise ValueError("write it as plain text")
    return name


def _check_contact(contact: str) -> str:
    if not re.fullmatch(r"[ -~]{1,200}", contact):
        raise ValueError("write an e-mail address or a URL, in at most 200 ASCII characters")
    return contact


def _read_options(value: object) -> object:
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ValueError("""write a JSON object, in single quotes: '{"temperature": 0.2}'""")
    if taken := value.keys() & {"messages", "model"}:
        raise ValueError(f"it may not set {min(taken)}")
    return value


def _locate(path: Path) -> Path:
    try:
        return path.expanduser().absolute()
    except RuntimeError:
        raise ValueError("its ~ names no home folder, so write ~/ or the full path") from None


Names = Annotated[tuple[str, ...], BeforeValidator(_split)]
Host = Annotated[str, AfterValidator(read_host_entry)]
Hosts = Annotated[tuple[Host, ...], BeforeValidator(_split)]
Url = Annotated[str, AfterValidator(_check_url)]
Key = Annotated[SecretStr, AfterValidator(_check_key)]
Location = Annotated[Path, AfterValidator(_locate)]
Lowered = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class Settings(BaseModel):
    """Built once at an entry point, by `load_settings`, and passed down."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # The model
    deepseek_api_key: Key | None = None
    model: str | None = None
    model_url: Url | None = None
    model_key: Key | None = None
    model_provider: Annotated[str | None, Lowered] = None
    model_options: Annotated[dict[str, JsonValue], BeforeValidator(_read_options)] = {}
    call_style: Annotated[Literal["native", "plan"] | None, Lowered] = None
    small_model: bool | None = None
    thinking: bool = False
    max_output_tokens: PositiveInt | None = None
    context_tokens: Annotated[int, Field(ge=2048)] | None = None
    model_timeout_seconds: PositiveFloat | None = None
    local_threads: PositiveInt | None = None

    # The limits of one turn
    max_steps: PositiveInt = 50
    max_seconds: PositiveFloat = 1800
    max_tokens: PositiveInt = 2_000_000
    history_turns: PositiveInt | None = None

    # Tools
    tools: Names | None = None
    disabled_tools: Names = ()
    extra_tools: Names = ()
    community_tools: Names = ()
    mcp_config: Location | None = None
    read_only_tools: Names = ()
    auto_approve: Names = ()
    tool_timeout_seconds: PositiveFloat = 60
    tool_result_chars: Annotated[int, Field(ge=500)] = 16_000
    workspace: Location = Field(default_factory=lambda: Path("workspace").absolute())
    shell_memory_mb: PositiveInt = 1024
    shell_disk_mb: PositiveInt = 1024
    shell_processes: PositiveInt = 256
    home_location: str | None = None
    contact: Annotated[str, AfterValidator(_check_contact)] | None = None
    private_hosts: Hosts = ()
    serpapi_api_key: Key | None = None
    serpapi_url: Url = "https://serpapi.com"
    geocoding_url: Url = "https://geocoding-api.open-meteo.com"
    weather_url: Url = "https://api.open-meteo.com"
    wikipedia_url: Url | None = None
    fishbase_url: Url = "https://www.fishbase.se"

    # Runs
    home: Location = Field(default_factory=lambda: platformdirs.user_data_path("stepwell", False))
    database_url: SecretStr | None = None
    project: Annotated[str, AfterValidator(_check_name)] | None = None
    concurrent_runs: PositiveInt = 2_000
    max_queued_runs: PositiveInt = 10_000
    max_run_attempts: PositiveInt = 5
    event_retention_seconds: PositiveFloat = 3_600
    thread_retention_days: PositiveFloat | None = None
    drain_seconds: PositiveFloat = 25
    worker_timeout_seconds: PositiveFloat = 10

    # Schedules
    timezone: Annotated[str, AfterValidator(check_zone)] | None = None
    max_schedules: PositiveInt = 100
    notify: Annotated[tuple[SecretStr, ...], BeforeValidator(_split_urls)] = ()
    notify_for: Names = ()

    # The server
    api_keys: dict[str, Key] = {}
    allowed_origins: Names = ()
    max_body_bytes: PositiveInt = 4 * 2**20
    max_upload_bytes: PositiveInt = 100 * 2**20
    log_format: Annotated[Literal["text", "json"], Lowered] = "text"

    # AgentCP
    agentcp_id: str | None = None
    agentcp_password: SecretStr | None = None
    agentcp_url: Url | None = None
    agentcp_senders: Names = ()
    agentcp_model: str | None = None

    _other_keys: tuple[SecretStr, ...] = ()
    """Keys in the environment that belong to other software, such as a tool from outside."""

    @field_validator("api_keys", mode="before")
    @classmethod
    def _pair_keys(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        pairs = [[half.strip() for half in item.split(":", 1)] for item in _items(value)]
        # An owner's name becomes a folder's name, on file systems that ignore letter case too.
        if not pairs or not all(len(p) == 2 and re.fullmatch(r"[\w-]+", p[0]) for p in pairs):
            raise ValueError("write it as name:key,name:key, with letters and digits in each name")
        if not len(pairs) == len({n.casefold() for n, _ in pairs}) == len({k for _, k in pairs}):
            raise ValueError("each name and each key may appear only once")
        return dict(pairs)

    @property
    def provider(self) -> Literal["deepseek", "server", "embedded", "package"]:
        """Where the model runs."""
        if self.model_provider:
            return "package"
        if self.model_url:
            return "server"
        if self.model:
            is_local = "/" in self.model or self.model.lower().endswith(".gguf")
            return "embedded" if is_local else "deepseek"
        return "deepseek" if self.deepseek_api_key else "embedded"

    def current_workspace(self) -> Path:
        """The workspace of the running call: each key's owner has a folder of their own."""
        return self.workspace / current_owner.get()

    def redact(self, text: str) -> str:
        """Return the text with every configured key taken out."""
        secrets = (
            self.deepseek_api_key,
            self.model_key,
            self.serpapi_api_key,
            self.database_url,
            self.agentcp_password,
            *self.notify,
            *self.api_keys.values(),
            *self._other_keys,
            *map(SecretStr, current_secrets.get()),
        )
        for secret in filter(None, secrets):
            # A placeholder such as "x" or "none" would otherwise be cut out of ordinary words.
            if len(value := secret.get_secret_value()) >= 8:
                text = text.replace(value, "[key]").replace(quote(value, safe=""), "[key]")
        return text


def variable_name(field: str) -> str:
    """The environment variable that sets a field."""
    return (field if field in UNPREFIXED else f"stepwell_{field}").upper()


def load_settings(**overrides: object) -> Settings:
    """Read the environment and `.env`. An empty variable counts as unset."""
    environment = read_environment()
    fields = {variable_name(field): field for field in Settings.model_fields}
    stems = {name.removeprefix("STEPWELL_"): name for name in fields}
    for name in environment.keys() - fields.keys():
        if meant := _meant_by(name, stems, environment):
            raise SettingsError(f"{name} is not a setting: did you mean {meant}?")
    values = {field: environment.get(name, "").strip() for name, field in fields.items()}
    try:
        settings = Settings.model_validate({k: v for k, v in values.items() if v} | overrides)
    except ValidationError as error:
        first = error.errors()[0]
        reason = _CURES.get(first["type"], first["msg"].removeprefix("Value error, "))
        name = variable_name(str(first["loc"][0]))
        raise SettingsError(f"{name} is not valid: {reason[0].lower()}{reason[1:]}.") from None
    settings._other_keys = tuple(
        SecretStr(value)
        for name, value in environment.items()
        if name.endswith(("_KEY", "_TOKEN", "_SECRET", "_PASSWORD")) and re.search(r"\d", value)
    )
    return settings


def _meant_by(name: str, stems: dict[str, str], environment: dict[str, str]) -> str | None:
    # Only near misses: Kubernetes, for one, sets STEPWELL_PORT for a service of that name.
    prefix, _, stem = name.partition("_")
    if prefix == "STEPWELL":
        return _OTHER_NAMES.get(name) or stems.get(_nearest(stem, stems, 0.8))
    if stem in stems and _nearest(prefix, ["STEPWELL"], 0.85):
        return stems[stem]
    # The name may be another program's, so it counts only where it would cost a model's download.
    if environment.keys().isdisjoint(("DEEPSEEK_API_KEY", "STEPWELL_MODEL", "STEPWELL_MODEL_URL")):
        return _nearest(name, ["DEEPSEEK_API_KEY"], 0.85)
    return None


def _nearest(word: str, known: Iterable[str], cutoff: float) -> str:
    return "".join(difflib.get_close_matches(word, known, n=1, cutoff=cutoff))
