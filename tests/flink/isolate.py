"""Brings up loopback in a fresh network namespace, then runs its arguments. Flink listens on every interface."""

import fcntl
import os
import socket
import struct
import sys

SIOCSIFFLAGS, UP_AND_RUNNING = 0x8914, 0x41

with socket.socket() as control:
    fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", UP_AND_RUNNING))
os.execv(sys.argv[1], sys.argv[1:])
