"""The messages of Vertica's protocol."""

import hashlib
import os
import struct

_LOAD_BALANCE, _TLS, _VERSION_3_5 = 80936960, 80877103, 3 << 16 | 5
_SHA512 = 66048
# Vertica's type for each of PostgreSQL's. The rest is sent as VARCHAR.
_TYPES = {16: 5, 20: 6, 21: 6, 23: 6, 701: 7, 1082: 10, 1083: 11, 1114: 12, 1184: 13, 1700: 16, 2950: 20, 17: 17}


class ServerError(Exception):
    """The severity ERROR undoes one statement, and ROLLBACK the transaction."""

    def __init__(self, state, message, severity="ERROR"):
        super().__init__(message)
        self.state, self.severity = state, severity


class Wire:
    def __init__(self, socket):
        self.socket, self._reader, self._unsent = socket, socket.makefile("rb", 0), b""

    def greet(self, tls):
        """Answer the requests that may precede the start-up packet, and return that packet's settings."""
        while True:
            length, code = struct.unpack("!II", self._read(8))
            if code == _VERSION_3_5:
                break
            if code not in (_LOAD_BALANCE, _TLS):  # A cancel request, or a client that thinks it is still connected.
                raise EOFError
            self.socket.sendall(b"S" if code == _TLS and tls else b"N")
            if code == _TLS and tls:
                self.socket = tls.wrap_socket(self.socket, server_side=True)
                self._reader = self.socket.makefile("rb", 0)
        # The first value is a binary number, which may hold NUL bytes.
        words = self._read(length - 8)[len(b"protocol_version\0") + 5 :].decode().split("\0")
        return dict(zip(words[::2], words[1::2], strict=False))

    def knows(self, password):
        salt, user_salt = os.urandom(4), os.urandom(16)
        self.send(b"R", struct.pack("!I4sI16s", _SHA512, salt, 16, user_salt))
        stored = hashlib.sha512(password.encode() + user_salt).hexdigest().encode()
        return self.receive() == (b"p", b"sha512" + hashlib.sha512(stored + salt).hexdigest().encode() + b"\0")

    def welcome(self, autocommit):
        self.send(b"R", struct.pack("!I", 0))
        for name, value in {"protocol_version": 3 << 16 | 16, "auto_commit": "on" if autocommit else "off"}.items():
            self.report(name, value)
        self.send(b"K", os.urandom(8))

    def report(self, name, value):
        self.send(b"S", f"{name}\0{value}\0".encode())

    def send_rows(self, columns, rows):
        """`columns` are names with PostgreSQL's type IDs, and `rows` hold text as bytes."""
        described = [
            f"{name}\0".encode() + struct.pack("!QHBIhHHiH", 0, 0, 0, _TYPES.get(type_id, 9), -1, 1, 0, -1, 0)
            for name, type_id in columns
        ]
        self.send(b"T", struct.pack("!HI", len(columns), 0) + b"".join(described))
        for row in rows:
            cells = [struct.pack("!i", -1) if cell is None else struct.pack("!i", len(cell)) + cell for cell in row]
            self.send(b"D", struct.pack("!H", len(row)) + b"".join(cells))

    def send_error(self, error):
        self.send(b"E", f"S{error.severity}\0C{error.state}\0M{error}\0V0\0\0".encode())

    def copy_data(self):
        """The chunks of a COPY. They must all be taken before any reply, since the client does not read meanwhile."""
        self.send(b"G", struct.pack("!BH", 0, 0))
        while (message := self.receive())[0] == b"d":
            yield message[1]
        if message[0] != b"c":
            raise ServerError("22V04", f"COPY: from stdin failed: {message[1][:-1].decode()}")

    def send(self, kind, body):
        self._unsent += kind + struct.pack("!I", len(body) + 4) + body

    def flush(self):
        unsent, self._unsent = self._unsent, b""
        if unsent:
            self.socket.sendall(unsent)

    def receive(self):
        self.flush()
        kind, length = struct.unpack("!cI", self._read(5))
        return kind, self._read(length - 4)

    def close(self):
        self._reader.close()
        self.socket.close()

    def _read(self, size):
        parts = []
        while size:
            parts.append(self._reader.read(size))
            if not parts[-1]:
                raise EOFError
            size -= len(parts[-1])
        return b"".join(parts)
