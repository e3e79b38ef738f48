"""Sending visits and samples, and comparing the counts of them with the server's so that no loss goes unnoticed."""

import logging

import grpc

from vendsight.edge.fleet.link import Link
from vendsight.edge.sampling.spool import Spool
from vendsight.edge.visits.ledger import Head, Ledger
from vendsight.protos.v1.device_pb2 import ReconcileRequest, SerialRange, UploadSamplesRequest

log = logging.getLogger(__name__)

_MOST_RANGES = 1000


class Delivery:
    def __init__(self, link: Link, ledger: Ledger, spool: Spool) -> None:
        self._link, self._ledger, self._spool = link, ledger, spool
        self._is_behind = self._is_known = False

    def reconcile(self) -> None:
        if not self._link.connected:
            return
        reply = self._link.reconcile(self._counts())
        self._is_known = True
        self._is_behind |= reply.last_serial > self._ledger.head.last_serial
        self._ledger.note_server(reply.last_serial, reply.history)
        lost = self._ledger.send_again([(item.first, item.last) for item in reply.missing])
        if lost or self._is_behind:
            log.error("The server knows of visits that this cabinet no longer has.")
            request = self._counts()
            request.lost.extend(SerialRange(first=first, last=last) for first, last in lost[:_MOST_RANGES])
            self._link.reconcile(request)
            self._is_behind = False

    def send_visits(self) -> None:
        """Whatever the budget: they are money."""
        self._head()
        while self._link.connected and (visit := self._ledger.next_to_send()):
            try:
                receipt = self._link.upload_visit(visit)
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.INVALID_ARGUMENT:
                    self._ledger.put_last(visit.serial)
                raise
            self._ledger.acknowledge(visit.serial, receipt)
            if not self._ledger.unsent():
                self._link.report_now()

    def send_samples(self, daily_bytes: int) -> None:
        if not self._is_known:  # the server would count as lost what came before it knew the ledger
            self.reconcile()
        # Only while connected, or attempts that never left the box would use up the day's budget.
        while self._is_known and self._link.connected and (batch := self._spool.take(daily_bytes)):
            counts = self._counts()
            request = UploadSamplesRequest(samples=batch, ledger=counts.ledger, samples_gone=counts.samples_gone)
            reply = self._link.upload(request)
            self._spool.settle(reply.stored_ids, reply.refused)
            for sample_id, reason in reply.refused.items():
                log.warning("The server refused sample %s, which is set aside: %s", sample_id, reason)

    def _head(self) -> Head:
        if self._ledger.head.device != self._link.device:
            self._ledger.belong_to(self._link.device, self._link.fleet, self._spool.gone())
        return self._ledger.head

    def _counts(self) -> ReconcileRequest:
        head = self._head()
        return ReconcileRequest(
            ledger=head.name,
            first_serial=head.first_serial,
            last_serial=head.last_serial,
            samples_gone=max(self._spool.gone() - head.samples_before, 0),
            is_behind=self._is_behind,
        )
