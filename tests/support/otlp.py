"""An OTLP receiver on loopback, and what tests need to compare its profiles with kheat's answers."""

import collections
import functools
import gzip
import http.server
import itertools
import json
from datetime import datetime, timezone

from .loopback import serve_on_loopback
from .process import PATIENCE, run

Sample = collections.namedtuple("Sample", "start end labels stack nanoseconds")  # the stack is leaf first


def otlp_push(url, extra=""):
    return f'[[push]]\ntype = "otlp"\nurl = "{url}"\ninterval = "1s"\n{extra}\n'


def loopback_certificate(folder):
    """The paths of a certificate for 127.0.0.1 and of its key."""
    certificate, key = folder / "certificate", folder / "key"
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test", "-addext",
        "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key)
    return certificate, key


def _varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def _fields(data):
    """A protobuf message, as lists of numbers or bytes by field number."""
    found, at = collections.defaultdict(list), 0
    while at < len(data):
        tag, at = _varint(data, at)
        if tag & 7 == 1:
            value, at = int.from_bytes(data[at:at + 8], "little"), at + 8
        else:
            value, at = _varint(data, at)
            if tag & 7 == 2:
                value, at = data[at:at + value], at + value
        found[tag >> 3].append(value)
    return found


def _packed(parts):
    data, at = b"".join(parts), 0
    while at < len(data):
        value, at = _varint(data, at)
        yield value


def samples_in_protobuf(body, depth=None):
    """With a `depth`, stacks have only that many frames."""
    request = _fields(body)
    tables = _fields(request[2][0])
    strings = [text.decode() for text in tables[5]]

    def text_in(pair):
        return _fields(pair[2][0])[1][0].decode()

    @functools.cache
    def label_at(index):
        pair = _fields(tables[6][index])
        return strings[pair[1][0]], text_in(pair)

    @functools.cache
    def name_at(location):
        function = _fields(_fields(tables[2][location])[3][0])[1][0]
        return strings[_fields(tables[3][function])[1][0]]

    for resource in map(_fields, request[1]):
        place = {pair[1][0].decode(): text_in(pair) for pair in map(_fields, _fields(resource[1][0])[1])}
        profile = _fields(_fields(resource[2][0])[2][0])
        for sample in map(_fields, profile[2]):
            locations = itertools.islice(_packed(_fields(tables[7][sample[1][0]])[1]), depth)
            yield Sample(profile[3][0], profile[3][0] + profile[4][0],
                         {**place, **dict(map(label_at, _packed(sample[2])))},
                         list(map(name_at, locations)),
                         sum(_packed(sample[4])))


def samples_in_json(body):
    """From OTLP's JSON encoding, which has the schema's own names."""
    request = json.loads(body)
    tables = request["dictionary"]
    strings = tables["stringTable"]

    def name_at(location):
        function = tables["locationTable"][location]["lines"][0]["functionIndex"]
        return strings[tables["functionTable"][function]["nameStrindex"]]

    def pair_of(entry):
        value = entry["value"]
        return (entry.get("key") or strings[entry["keyStrindex"]],
                value.get("stringValue") or strings[value["stringValueStrindex"]])

    for resource in request["resourceProfiles"]:
        place = dict(map(pair_of, resource["resource"]["attributes"]))
        [profile] = resource["scopeProfiles"][0]["profiles"]
        start = int(profile["timeUnixNano"])
        for sample in profile["samples"]:
            own = dict(pair_of(tables["attributeTable"][index]) for index in sample["attributeIndices"])
            yield Sample(start, start + int(profile["durationNano"]), {**place, **own},
                         [name_at(index) for index in tables["stackTable"][sample["stackIndex"]]["locationIndices"]],
                         sum(map(int, sample["values"])))


class OtlpReceiver:
    """Keeps the samples of each request while `status` is 200, and the path and headers of every one."""

    def __init__(self, certificate=None):
        self.samples = []
        self.requests = []
        self.last_body = b""
        self.status = 200
        self.reply = b""
        receiver = self

        class Handler(http.server.BaseHTTPRequestHandler):
            timeout = PATIENCE

            def do_POST(self):
                body = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
                status = receiver.status
                if status == 200:
                    receiver.accept(body, self.headers["Content-Type"])
                receiver.requests.append((self.path, self.headers))
                self.send_response(status)
                self.send_header("Content-Length", str(len(receiver.reply)))
                self.end_headers()
                self.wfile.write(receiver.reply)

            def log_message(self, *_):
                pass

        self._server, self.url = serve_on_loopback(Handler, certificate)
        self.address = f"127.0.0.1:{self._server.server_port}"

    def accept(self, body, content_type):
        self.samples += list((samples_in_json if "json" in content_type else samples_in_protobuf)(body))
        self.last_body = body

    def reached(self):
        """The end of the newest profile, in seconds since 1970."""
        return max((sample.end for sample in self.samples), default=0) / 1e9

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def _process_row(sample):
    """The row of `top --by comm` that has this sample. Softirqs are ksoftirqd's own work."""
    name, context = sample.labels["process.title"], sample.labels["kheat.context"]
    is_bystander = context == "hardirq" or (context == "softirq" and not name.startswith("ksoftirqd/"))
    return f"{name} (interrupted)" if is_bystander else name


def assert_totals_equal_top(test, daemon, samples, since=None):
    """By function, module, subsystem and process, from `since` or the start of history to the last sample's end.

    Returns that end.
    """
    samples = list(samples)
    until = datetime.fromtimestamp(max(sample.end for sample in samples) / 1e9, timezone.utc).isoformat()
    since = since or daemon.json("status")["oldest"]
    groups = {
        ("--by", "function"): lambda sample: sample.stack[0],
        ("--by", "subsystem", "--kernel"): lambda sample: sample.labels.get("kheat.subsystem"),
        ("--by", "module", "--kernel"): lambda sample: sample.labels.get("kheat.module"),
        ("--by", "comm"): _process_row,
    }
    for options, group_of in groups.items():
        top = daemon.json("top", *options, "--limit", "0", "--since", since, "--until", until)
        test.assertEqual(top["dropped"], [], "history has only roll-ups of some of the time that was pushed")
        shown, sent = collections.Counter(), collections.Counter()
        for row in top["rows"]:
            shown[row["name"]] += row.get("charged_cores", row["self_cores"]) * top["covered_seconds"]
        for sample in samples:
            sent[group_of(sample)] += sample.nanoseconds / 1e9
        del sent[None]
        test.assertTrue(sent, options)
        for name in {*shown, *sent}:
            test.assertAlmostEqual(sent[name], shown[name], delta=1e-5, msg=f"{name} of {options}")
    return until
