"""What differs between deployments. Each field is read from the variable `RADLOOP_<NAME>`."""

from functools import partial
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Literal, Self

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


def _split(value: object, at: str = ",") -> object:
    return [item.strip() for item in value.split(at) if item.strip()] if isinstance(value, str) else value


def _pairs(value: object) -> object:
    if not isinstance(value, str):
        return value
    return {
        title.strip(): project.strip()
        for title, _, project in (p.partition("=") for p in value.split(",") if p.strip())
    }


def _caller(caller: str) -> str:
    title, at, hosts = caller.partition("@")
    if not 0 < len(title) <= 16:
        raise ValueError("an AE title has 1 to 16 characters")
    if at:
        ip_network(hosts)
    return caller


Title = Annotated[str, Field(min_length=1, max_length=16)]


class Pacs(BaseModel):
    url: str = Field(pattern="^https?://")
    token: SecretStr | None = None
    username: str | None = None
    password: SecretStr = SecretStr("")


# Split at semicolons, since a directory's group names hold commas.
Groups = Annotated[list[str], NoDecode, BeforeValidator(partial(_split, at=";"))]


class Oidc(BaseModel):
    model_config = ConfigDict(extra="forbid")

    issuer: str = Field(pattern=r"^(https://|http://(127\.0\.0\.1|localhost)([:/]|$))")
    client_id: str
    client_secret: SecretStr | None = None
    label: str = "your organisation"
    scopes: str = "openid profile"
    name_claim: str = "preferred_username"
    groups_claim: str = "groups"
    readers: Groups = []
    engineers: Groups = []
    admins: Groups = []

    @model_validator(mode="after")
    def _admits_someone(self) -> Self:
        if not (self.readers or self.engineers or self.admins):
            raise ValueError("name some groups in RADLOOP_OIDC__READERS, __ENGINEERS or __ADMINS")
        return self

    @property
    def metadata_url(self) -> str:
        return f"{self.issuer.rstrip('/')}/.well-known/openid-configuration"


class Settings(BaseSettings):
    # Inputs stay out of validation errors because some of them are secrets.
    model_config = SettingsConfigDict(
        env_prefix="RADLOOP_", env_ignore_empty=True, env_nested_delimiter="__", hide_input_in_errors=True
    )

    data_dir: Path = Field(default_factory=lambda: user_data_path("radloop"))
    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    secret_key: SecretStr | None = Field(None, min_length=32)

    s3_url: str | None = None
    s3_bucket: str = "radloop"
    s3_region: str | None = None
    s3_access_key: str = ""
    s3_secret_key: SecretStr = SecretStr("")

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=1, le=65535)
    public_url: str | None = None

    tls_certificate: FilePath | None = None
    tls_key: FilePath | None = None
    log_format: Literal["json", "text"] = "json"

    oidc: Oidc | None = None
    passwords: bool = True
    idle_minutes: float = Field(30, gt=0, le=10**6)
    session_hours: float = Field(12, gt=0, le=10**4)
    token_days: int = Field(365, ge=1, le=36_500)

    viewer_origins: Annotated[list[str], NoDecode, BeforeValidator(_split)] = []

    dicom_port: int | None = Field(None, ge=1, le=65535)
    dicom_host: str | None = None
    dicom_callers: Annotated[
        list[Annotated[str, AfterValidator(_caller)]], NoDecode, BeforeValidator(_split)
    ] = []
    dicom_titles: Annotated[
        dict[Title, Annotated[str, Field(min_length=1)]], NoDecode, BeforeValidator(_pairs)
    ] = {}
    dicom_tls: bool = True
    dicom_client_authority: FilePath | None = None
    pacs: dict[str, Pacs] = {}

    max_upload_bytes: int = Field(2**30, gt=0)
    series_quiet_seconds: float = Field(20, gt=0)
    lease_seconds: float = Field(900, gt=0)
    job_timeout_seconds: float = Field(30, gt=0)
    predict_timeout_seconds: float = Field(300, gt=0)
    embed_seconds_per_cycle: float = Field(20, gt=0)
    scheduler_tick_seconds: float = Field(0.5, gt=0)
    checkpoint_seconds: float = Field(120, gt=0)
    keep_days: float = Field(30, ge=0, le=36_500)
    gpu_lock_dir: Path | None = None
    encoder_dir: Path | None = None
    alive_file: Path | None = None
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.dicom_port and not (self.dicom_callers and self.dicom_titles):
            raise ValueError("RADLOOP_DICOM_PORT needs RADLOOP_DICOM_CALLERS and RADLOOP_DICOM_TITLES too")
        if self.tls_key and not self.tls_certificate:
            raise ValueError("RADLOOP_TLS_KEY needs RADLOOP_TLS_CERTIFICATE")
        if self.dicom_client_authority and not self.dicom_is_encrypted:
            raise ValueError("RADLOOP_DICOM_CLIENT_AUTHORITY needs TLS on the DICOM port")
        return self

    @property
    def dicom_is_encrypted(self) -> bool:
        return self.dicom_tls and self.tls_certificate is not None

    @property
    def local_url(self) -> str:
        return f"{'https' if self.tls_certificate else 'http'}://127.0.0.1:{self.port}"

    @property
    def base_url(self) -> str:
        """Where users reach the server; sign-in links start with it."""
        return (self.public_url or self.local_url).rstrip("/")
