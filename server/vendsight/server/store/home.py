"""Everything that a server keeps, opened from its folder."""

from vendsight.core.errors import StateError
from vendsight.server.authority import Authority
from vendsight.server.config import ServerSettings
from vendsight.server.store.blobs import BlobFolder
from vendsight.server.store.database import Database
from vendsight.server.store.devices import Devices
from vendsight.server.store.labels import Labels
from vendsight.server.store.products import Products
from vendsight.server.store.rounds import Rounds
from vendsight.server.store.samples import Samples
from vendsight.server.store.teacher import Teacher
from vendsight.server.store.versions import Versions


class Home:
    def __init__(self, settings: ServerSettings) -> None:
        keys, database = settings.home / "keys.json", settings.home / "server.db"
        if database.exists() and not keys.exists():
            raise StateError(f"{keys} is missing; new keys would lock every device out, so restore it from a backup")
        self.settings = settings
        self.authority = Authority(keys)
        self.database = Database(database)
        self.blobs = BlobFolder(settings.home / "blobs")
        self.devices = Devices(self.database, self.authority)
        self.samples = Samples(self.database)
        self.labels = Labels(self.database)
        self.teacher = Teacher(self.database, settings.teacher)
        self.products = Products(self.database, self.blobs)
        self.versions = Versions(self.database, self.blobs, self.authority)
        self.rounds = Rounds(self.database, self.versions, settings.rounds)
