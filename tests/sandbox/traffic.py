"""A job that uses the test's server through the proxy, while one connection is stalled and stdout floods."""

import hashlib
import os
import socket
import sys
import threading

port, size = map(int, sys.argv[1:])


def ask(request):
    connection = socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].rpartition(":")[2])))
    connection.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n" % port)
    reader = connection.makefile("rb")
    assert b" 200 " in reader.readline() + reader.readline()
    connection.sendall(request)
    return connection, reader


def flood():
    while not is_done:
        os.write(1, bytes(2**16))


is_done = False
flooder = threading.Thread(target=flood)
flooder.start()
stalled = ask(b"endless\n")
downloaded = ask(b"download\n")[1].read()
uploading, reply = ask(b"upload\n" + downloaded)
uploading.shutdown(socket.SHUT_WR)
assert (len(downloaded), reply.read()) == (size, hashlib.sha256(downloaded).digest())
is_done = True
flooder.join()
print(hashlib.sha256(downloaded).hexdigest(), file=sys.stderr)
