"""What differs between deployments. Each field is read from the variable `RADLOOP_<NAME>`."""

from pathlib import Path
from typing import Literal

from platformdirs import user_data_path
from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    # Inputs stay out of validation errors because some of them are secrets.
    model_config = SettingsConfigDict(env_prefix="RADLOOP_", env_ignore_empty=True, hide_input_in_errors=True)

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

    max_upload_bytes: int = Field(2**30, gt=0)
    lease_seconds: float = Field(900, gt=0)
    job_timeout_seconds: float = Field(30, gt=0)
    predict_timeout_seconds: float = Field(300, gt=0)
    embed_seconds_per_cycle: float = Field(20, gt=0)
    scheduler_tick_seconds: float = Field(0.5, gt=0)
    alive_file: Path | None = None
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"

    @property
    def base_url(self) -> str:
        """Where users reach the server; sign-in links start with it."""
        return (self.public_url or f"http://127.0.0.1:{self.port}").rstrip("/")
