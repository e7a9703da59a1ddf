"""A process's connections to the database, the object store and the broker."""

from functools import cached_property

from radloop.platform.broker import Broker
from radloop.platform.database.engine import Database
from radloop.platform.keys import Keys, load_secret
from radloop.platform.objects.store import ObjectStore, open_store
from radloop.platform.settings import Settings
from radloop.tables.audit_seals import append_pending


class Backend:
    """Each part is made at first use: workers, for one, never load the secret key."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings, before_commit=lambda db: append_pending(db, lambda: self.keys))

    @cached_property
    def objects(self) -> ObjectStore:
        return open_store(self.settings)

    @cached_property
    def broker(self) -> Broker:
        return Broker(self.settings)

    @cached_property
    def keys(self) -> Keys:
        return Keys(load_secret(self.settings))
