"""An API server and a runtime that do as they are told, for faults and timings."""

import json
import queue
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qs, urlsplit

from numaledger import Refused
from numaledger.kube import messages, nri, ttrpc


class Api(ThreadingHTTPServer):
    """`pods` are by name. A watch says what `tell` is given, and is otherwise silent for good.

    A list gets the next of `lists`. With none there, it waits for `answers_gets` as a get does.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Answer)
        self.pods, self.lists, self.watches = {}, queue.SimpleQueue(), []
        self.answers_gets, self.whole_lists = threading.Event(), 0
        self.answers_gets.set()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.answers_gets.set()
        for watch in self.watches:
            watch.put(None)
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def add(self, manifest, uid=None):
        metadata = manifest["metadata"]
        metadata |= {"uid": uid or metadata["name"], "namespace": "default", "resourceVersion": "1"}
        self.pods[metadata["name"]] = manifest
        return manifest

    def tell(self, kind, document):
        self.watches[-1].put({"type": kind, "object": document})

    def write_kubeconfig(self, file):
        cluster = {"server": f"http://127.0.0.1:{self.server_port}"}
        context = {"name": "it", "context": {"cluster": "it"}}
        clusters = [{"name": "it", "cluster": cluster}]
        file.write_text(
            json.dumps({"current-context": "it", "contexts": [context], "clusters": clusters})
        )
        return file


class _Answer(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        api, url = self.server, urlsplit(self.path)
        if "watch" in parse_qs(url.query):
            self._watch(api)
        elif url.path == "/api/v1/pods" and not api.lists.empty():
            self._send(api.lists.get())
        elif url.path == "/api/v1/pods":
            whole = {"metadata": {"resourceVersion": "1"}, "items": [*api.pods.values()]}
            api.whole_lists += 1
            api.answers_gets.wait()
            self._send(whole)
        else:
            api.answers_gets.wait()
            self._send(api.pods.get(url.path.rpartition("/pods/")[2]))

    def _send(self, document):
        body = json.dumps(document).encode()
        self.send_response(200 if document else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _watch(self, api):
        api.watches.append(events := queue.SimpleQueue())
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in iter(events.get, None):
            line = json.dumps(event).encode() + b"\n"
            self.wfile.write(b"%x\r\n%b\r\n" % (len(line), line))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


class Runtime:
    """Speaks NRI at `socket`, and keeps a folder that looks like cgroup v2 at `cgroups`."""

    def __init__(self, folder, cpus):
        self.socket, self.cgroups, self._cpus = folder / "nri.sock", folder / "cgroup", cpus
        self.containers, self.written, self.applies = {}, [], True
        self.stuck = set()  # The containers whose updates fail.
        self._streams, self._lock, self._plugin = count(1, 2), threading.Lock(), None
        self._write("", {"cgroup.controllers": ""})
        self._write("kubepods", {"cpuset.cpus.effective": cpus, "cpuset.mems.effective": "0-1"})
        self._listener = socket.create_server(str(self.socket), family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self._drop_plugin()

    def make_sandbox(self, uid):
        """Tell a plugin that asked to hear of it, and give the seconds that its answer took."""
        with self._lock:
            asked = time.perf_counter()
            if self._events & nri.subscription(nri.RUN_POD).events:
                self.call("StateChange", messages.StateChange(event=nri.RUN_POD, pod=_pod(uid)))
            return time.perf_counter() - asked

    def start(self, uid, container_id=None):
        """The CPUs that a pod's new container starts on, or `Refused`."""
        container = {"id": container_id or uid, "pod_id": uid, "name": "main"}
        change = messages.Change(pod=_pod(uid), container=container)
        self._write(f"kubepods/pod{uid}", {"cgroup.events": "populated 1"})
        with self._lock:
            asked = time.perf_counter()
            response = self.call("CreateContainer", change)
            self.answer_seconds = time.perf_counter() - asked
            if response.status.code:
                raise Refused(response.status.message)
            created = messages.Created.FromString(response.payload)
            self._update(created.updates)
            self.containers[change.container.id] = change
            self._set(change.container.id, created.adjust.linux.resources.cpu)
            self.call("StateChange", messages.StateChange(event=7))
        self.adjusted = created.adjust.linux.resources.cpu
        return self.adjusted.cpus

    def stop(self, container_id):
        with self._lock:
            change = self.containers.pop(container_id)
            self._write(f"kubepods/pod{change.pod.uid}", {"cgroup.events": "populated 0"})
            (self.cgroups / _cgroup(change) / "cpuset.cpus.effective").unlink()
            self.call("StopContainer", change)

    def use(self, uid, seconds):
        """Say that a pod has had so much CPU time in all."""
        self._write(f"kubepods/pod{uid}", {"cpu.stat": f"usage_usec {round(seconds * 10**6)}"})

    def setting(self, container_id, file="cpuset.cpus.effective"):
        return (self.cgroups / _cgroup(self.containers[container_id]) / file).read_text()

    def call(self, method, message, plugin=None):
        connection, replies = plugin or self._plugin
        request = messages.Request(method=method, payload=message.SerializeToString())
        ttrpc.send(connection, ttrpc.PLUGIN, next(self._streams), request)
        return next(replies)[1]

    def _accept(self):
        with suppress(OSError):
            while True:
                connection = self._listener.accept()[0]
                with self._lock, suppress(OSError, StopIteration):
                    self._welcome(connection)
                if not self._plugin or self._plugin[0] is not connection:
                    connection.close()

    def _welcome(self, connection):
        plugin = connection, ttrpc.receive(connection)
        stream, request = next(plugin[1])
        ttrpc.send(connection, ttrpc.RUNTIME, stream, messages.Response())
        configured = self.call("Configure", messages.Configure(runtime="a stand-in"), plugin)
        known = self.containers.values()
        pods, containers = [one.pod for one in known], [one.container for one in known]
        self.call("Synchronize", messages.Synchronize(pods=pods, more=True), plugin)
        reply = self.call("Synchronize", messages.Synchronize(containers=containers), plugin)
        self._update(messages.Updates.FromString(reply.payload).updates)
        if messages.Register.FromString(request.payload).name == "numaledger":
            self._drop_plugin()
            self._plugin = plugin
            self._events = messages.Configured.FromString(configured.payload).events

    def _drop_plugin(self):
        if self._plugin:
            self._plugin[1].close()
            self._plugin[0].close()

    def _update(self, updates):
        for update in updates:
            self.written.append(update.container_id)
            works = self.applies and update.container_id not in self.stuck
            if works and update.container_id in self.containers:
                self._set(update.container_id, update.linux.resources.cpu)

    def _set(self, container_id, cpu):
        files = {"cpuset.mems.effective": cpu.mems or "0-1", "cpu.max": "max 100000"}
        files["cpuset.cpus.effective"] = cpu.cpus or self._cpus
        self._write(_cgroup(self.containers[container_id]), files)

    def _write(self, cgroup, files):
        (folder := self.cgroups / cgroup).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / "draft").write_text(str(content))
            (folder / "draft").replace(folder / name)


def _pod(uid):
    return {"id": uid, "uid": uid, "name": uid, "namespace": "default"}


def _cgroup(change):
    return f"kubepods/pod{change.pod.uid}/{change.container.id}"
