"""What differs between deployments. Each field is read from the variable `RADLOOP_<NAME>`."""

from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Literal, Self

from platformdirs import user_data_path
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


def _split(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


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

    viewer_origins: Annotated[list[str], NoDecode, BeforeValidator(_split)] = []

    dicom_port: int | None = Field(None, ge=1, le=65535)
    dicom_host: str | None = None
    dicom_callers: Annotated[
        list[Annotated[str, AfterValidator(_caller)]], NoDecode, BeforeValidator(_split)
    ] = []
    dicom_titles: Annotated[
        dict[Title, Annotated[str, Field(min_length=1)]], NoDecode, BeforeValidator(_pairs)
    ] = {}
    pacs: dict[str, Pacs] = {}

    max_upload_bytes: int = Field(2**30, gt=0)
    series_quiet_seconds: float = Field(20, gt=0)
    lease_seconds: float = Field(900, gt=0)
    job_timeout_seconds: float = Field(30, gt=0)
    predict_timeout_seconds: float = Field(300, gt=0)
    embed_seconds_per_cycle: float = Field(20, gt=0)
    scheduler_tick_seconds: float = Field(0.5, gt=0)
    encoder_dir: Path | None = None
    alive_file: Path | None = None
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"

    @model_validator(mode="after")
    def _dicom_is_whole(self) -> Self:
        if self.dicom_port and not (self.dicom_callers and self.dicom_titles):
            raise ValueError("RADLOOP_DICOM_PORT needs RADLOOP_DICOM_CALLERS and RADLOOP_DICOM_TITLES too")
        return self

    @property
    def base_url(self) -> str:
        """Where users reach the server; sign-in links start with it."""
        return (self.public_url or f"http://127.0.0.1:{self.port}").rstrip("/")
