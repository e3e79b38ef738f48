"""Trading a token for this device's own certificate."""

from vendsight.core.channel import DEADLINE, open_channel
from vendsight.core.credentials import Credentials, key_pem, load_key, new_key, signing_request
from vendsight.core.files import sole_user, write_atomic
from vendsight.edge.config import EdgeSettings
from vendsight.edge.fleet.identity import save_identity
from vendsight.protos.v1.device_pb2 import EnrollRequest, EnrollResponse
from vendsight.protos.v1.device_pb2_grpc import EnrollmentServiceStub


def enroll(token: str, settings: EdgeSettings) -> EnrollResponse:
    """Safe to repeat. Earlier credentials are replaced only on success; the spool and bundles stay."""
    invitation = Credentials.from_token(token)
    with sole_user(settings.home, "agent"):
        key_file = settings.home / "device.key"
        if not key_file.exists():  # on disk first: if the answer is lost, only this key can ask again
            write_atomic(key_file, key_pem(new_key()).encode())
        key = load_key(key_file.read_text())
        with open_channel(invitation) as channel:
            message = EnrollRequest(certificate_request=signing_request(key))
            reply = EnrollmentServiceStub(channel).Enroll(message, timeout=DEADLINE)
        own = {"certificate": reply.certificate.decode(), "key": key_pem(key), "release_key": reply.release_key.hex()}
        save_identity(settings.credentials_file, invitation.model_copy(update=own))
    return reply
