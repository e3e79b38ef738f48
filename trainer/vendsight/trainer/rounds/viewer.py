"""Putting new pictures of products into the fleet's gallery, beside whatever round or lesson is under way."""

import logging
import shutil
from functools import partial
from pathlib import Path

from vendsight.core.bundle import Bundle
from vendsight.core.channel import DEADLINE, TRANSFER_DEADLINE
from vendsight.core.transfer import Blobs
from vendsight.protos.v1 import trainer_pb2 as pb
from vendsight.protos.v1.trainer_pb2_grpc import TrainerServiceStub
from vendsight.trainer.recognition.pictures import with_pictures
from vendsight.trainer.rounds.pictures import views_of
from vendsight.trainer.rounds.workspace import that_decode

log = logging.getLogger(__name__)


def view_new_pictures(stub: TrainerServiceStub, blobs: Blobs, folder: Path) -> None:
    if not (replies := list(stub.FetchPictures(pb.FetchPicturesRequest(), timeout=TRANSFER_DEADLINE))):
        return
    basis, samples = replies[0].basis, that_decode([stored for reply in replies for stored in reply.samples])
    shutil.rmtree(folder, ignore_errors=True)
    try:
        incumbent = blobs.download_bundle(basis.incumbent_sha256, folder / "incumbent")
        manifest = incumbent.manifest
        due = manifest.not_yet_viewed(basis.editions)
        blobs.download({folder / p.image.sha256: p.image.sha256 for p in basis.photos if p.class_name in due})
        naming, needs = with_pictures(incumbent, basis.editions, partial(views_of, basis, folder, samples))
        request = pb.PublishViewsRequest(incumbent_sha256=basis.incumbent_sha256, editions=basis.editions, needs=needs)
        if naming.gallery and any(naming.pictured[name].views or manifest.pictures_of(name).views for name in due):
            draft = shutil.copytree(incumbent.folder, folder / "draft")
            grown = naming.write(draft, manifest, manifest.certainty.confidence)
            grown.model_copy(update={"parent": incumbent.sha256}).save(draft)
            request.manifest_sha256 = blobs.upload_bundle(Bundle.open(draft))
        stub.PublishViews(request, timeout=DEADLINE)
        log.info("Looked at the pictures of %d products.", len(needs))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
