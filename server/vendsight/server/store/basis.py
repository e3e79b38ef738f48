"""What trainers start from: the released version, its base dataset, and the products that it has yet to learn."""

from sqlalchemy import Connection, select

from vendsight.core.bundle import Manifest
from vendsight.protos.v1.blob_pb2 import BaseImage, ProductPhoto
from vendsight.protos.v1.trainer_pb2 import Basis
from vendsight.server.store.schema import photos, products
from vendsight.server.store.versions import read_version, require_release


def read_basis(connection: Connection) -> Basis:
    incumbent = read_version(connection, require_release(connection).version)
    on_sale = connection.scalars(select(products.c.class_name).where(~products.c.retired).order_by(products.c.id))
    pictures = connection.execute(
        select(products.c.class_name, photos.c.details).join(photos).order_by(photos.c.number)
    )
    editions = connection.execute(select(products.c.class_name, products.c.edition).where(products.c.edition > 0))
    return Basis(
        editions={row.class_name: row.edition for row in editions},
        incumbent_sha256=incumbent.manifest_sha256,
        baseline_sha256=incumbent.baseline_sha256,
        dataset_sha256=incumbent.dataset_sha256,
        class_names=dict.fromkeys([*Manifest.parse(incumbent.manifest).names, *on_sale]),
        photos=[ProductPhoto(class_name=row.class_name, image=BaseImage.FromString(row.details)) for row in pictures],
    )
