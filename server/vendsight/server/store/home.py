"""Everything that a server keeps."""

from vendsight.server.config import ServerSettings
from vendsight.server.rollout.rollouts import Rollouts
from vendsight.server.store.blobs import BlobBucket, BlobFolder
from vendsight.server.store.claims import Claims
from vendsight.server.store.database import Database
from vendsight.server.store.devices import Devices
from vendsight.server.store.edge_files import EdgeFiles
from vendsight.server.store.feed import Feed
from vendsight.server.store.groups import Groups
from vendsight.server.store.keys import Keys
from vendsight.server.store.labels import Labels
from vendsight.server.store.products import Products
from vendsight.server.store.rounds import Rounds
from vendsight.server.store.samples import Samples
from vendsight.server.store.teacher import Teacher
from vendsight.server.store.users import Users
from vendsight.server.store.versions import Versions
from vendsight.server.store.views import Views
from vendsight.server.store.visit_intake import VisitIntake
from vendsight.server.store.visits import Visits


def open_database(settings: ServerSettings, revision: str | None = "head") -> Database:
    return Database(
        settings.database.get_secret_value() if settings.database else settings.home / "server.db", revision
    )


def open_blobs(settings: ServerSettings) -> BlobFolder:
    if settings.blobs:
        return BlobBucket(settings.home / "blob-cache", settings.blobs.get_secret_value())
    return BlobFolder(settings.home / "blobs")


class Home:
    def __init__(self, settings: ServerSettings) -> None:
        self.settings = settings
        self.blobs = blobs = open_blobs(settings)
        self.database = database = open_database(settings)
        self.keys = Keys(database)
        self.users = Users(database)
        self.devices = Devices(database, self.keys.authority)
        self.groups = Groups(database)
        self.samples = Samples(database)
        self.labels = Labels(database)
        self.claims = Claims(database)
        self.teacher = Teacher(database, settings.teacher)
        self.products = Products(database, blobs)
        self.visits = Visits(database)
        self.visit_intake = VisitIntake(database, self.keys.authority.fleet)
        self.feed = Feed(database)
        self.versions = Versions(database, blobs)
        self.edge_files = EdgeFiles(database, blobs)
        self.rollouts = Rollouts(database, settings.rollout)
        self.rounds = Rounds(database, self.versions, self.rollouts, settings.rounds)
        self.views = Views(database, self.versions, self.rollouts)
