"""Live cameras for tests: one fed by hand, and a real RTSP server on loopback."""

import re
import socket
import struct
import threading
import time
from contextlib import suppress

import cv2

from support.shelves import noisy
from vendsight.edge.cameras.sources import Frame


class Feed:
    """Gives an agent `image` many times a second, with sensor noise unless `frozen`; nothing if it is None."""

    def __init__(self, agent, image, camera=0):
        self.image, self.frozen = image, False
        self._agent, self._camera, self._stop = agent, camera, threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def show(self, image):
        self.image, seen = image, self._agent.cameras[self._camera].frames
        while self._agent.cameras[self._camera].frames < seen + 2:
            time.sleep(0.01)

    def _run(self):
        while not self._stop.wait(0.02):
            if (image := self.image() if callable(self.image) else self.image) is not None:
                self._agent.process(Frame("feed", 0, image if self.frozen else noisy(image), False), self._camera)


class RtspCamera:
    """Motion JPEG over RTP (RFC 2435), interleaved on the RTSP connection. While `stalled` it stays open and silent."""

    def __init__(self, image):
        self.image, self.stalled, self.sessions = image, False, 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"rtsp://admin:s3cret@127.0.0.1:{self._listener.getsockname()[1]}/shelf"
        self._closed = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._closed.set()
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, connection):
        sdp = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=shelf\r\nt=0 0\r\n"
        sdp += "m=video 0 RTP/AVP 26\r\na=framerate:20\r\na=control:track\r\n"
        extras = {
            "DESCRIBE": f"Content-Type: application/sdp\r\nContent-Length: {len(sdp)}\r\n\r\n{sdp}",
            "SETUP": "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\nSession: 1\r\n\r\n",
        }
        with connection, suppress(OSError):
            while request := connection.recv(4096).decode(errors="replace"):
                method, number = request.split()[0], re.search(r"CSeq: (\d+)", request)[1]
                connection.sendall(
                    f"RTSP/1.0 200 OK\r\nCSeq: {number}\r\n{extras.get(method, chr(13) + chr(10))}".encode()
                )
                if method == "PLAY":
                    self.sessions += 1
                    self._play(connection)

    def _play(self, connection):
        sequence = frame = 0
        while not self._closed.wait(0.05):
            frame += 1
            for last, payload in [] if self.stalled else _fragments(noisy(self.image)):
                sequence = (sequence + 1) % 65536
                packet = struct.pack("!BBHII", 0x80, 26 | last << 7, sequence, 4500 * frame, 1) + payload
                connection.sendall(struct.pack("!cBH", b"$", 0, len(packet)) + packet)
        raise ConnectionError


def _fragments(image, quality=90):
    """Under quality 100 the receiver works out the standard tables itself, so only the scan is sent."""
    jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
    start = jpeg.index(b"\xff\xda")
    scan = jpeg[start + 2 + int.from_bytes(jpeg[start + 2 : start + 4], "big") : -2]
    for offset in range(0, len(scan), 1400):
        header = struct.pack("!IBBBB", offset, 1, quality, image.shape[1] // 8, image.shape[0] // 8)
        yield offset + 1400 >= len(scan), header + scan[offset : offset + 1400]
