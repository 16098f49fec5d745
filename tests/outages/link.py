"""The network between a server and the shared PostgreSQL, which a test can cut, freeze or break."""

import contextlib
import socket
import threading

from tests.support.environment import LOOPBACK, free_port


class Link:
    def __init__(self, postgres):
        self._target = (LOOPBACK, postgres.port)
        self._port = free_port()
        self._sockets = set()
        self._flowing = threading.Event()
        self._flowing.set()
        self._is_cut = False
        self._doomed = None
        self.lost_commits = 0

    def __enter__(self):
        self._listener = socket.create_server((LOOPBACK, self._port))
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.cut()
        self._flowing.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def to(self, url):
        """Give the URL that reaches a database through this link."""
        return url.replace(f":{self._target[1]}/", f":{self._port}/") + "?sslmode=disable"

    def cut(self):
        self._is_cut = True
        for each in list(self._sockets):
            _hang_up(each)

    def freeze(self):
        self._flowing.clear()

    def mend(self):
        self._is_cut, self._doomed = False, None
        self._flowing.set()

    def lose_commit(self, marker, *, delivered=True, then_cut=False):
        """Drop the next connection that carries `marker`, at its COMMIT, `delivered` or not."""
        self._doomed = marker, delivered, then_cut

    def _accept(self):
        with contextlib.suppress(OSError):
            while client := self._listener.accept()[0]:
                if self._is_cut:
                    client.close()
                else:
                    threading.Thread(target=self._carry, args=[client], daemon=True).start()

    def _carry(self, client):
        with client, socket.create_connection(self._target) as server:
            self._sockets |= {client, server}
            muted = threading.Event()
            answers = threading.Thread(target=self._carry_answers, args=[server, client, muted], daemon=True)
            answers.start()
            with contextlib.suppress(OSError):
                self._carry_requests(client, server, muted)
            _hang_up(server)
            answers.join()
            self._sockets -= {client, server}

    def _carry_requests(self, client, server, muted):
        marked = False
        while (data := client.recv(65536)) and self._flowing.wait():
            marker, delivered, then_cut = self._doomed or (None, None, None)
            marked = marker and (marked or marker in data)
            if marked and b"COMMIT" in data:
                self._doomed, self._is_cut = None, then_cut
                self.lost_commits += 1
                muted.set()
                if not delivered:
                    return
            server.sendall(data)

    def _carry_answers(self, server, client, muted):
        with contextlib.suppress(OSError):
            while (data := server.recv(65536)) and self._flowing.wait() and not muted.is_set():
                client.sendall(data)
        _hang_up(client)
        if self._is_cut:
            self.cut()


def _hang_up(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
