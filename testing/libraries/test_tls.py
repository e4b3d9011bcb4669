"""TLS and SIGHUP, as a real client meets them."""

import os
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

import redis

from servers import serving


class Tls(unittest.TestCase):
    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.cert, self.key, self.auth = (self.home / name for name in ("cert.pem", "key.pem", "auth.toml"))
        self.make_certificate()
        self.auth.write_text('acme = "one"\nglobex = "two"\n')
        self.flags = ["--tls-cert", self.cert, "--tls-key", self.key, "--auth-file", self.auth]

    def make_certificate(self):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        command += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
        subprocess.run(command.split(), cwd=self.home, check=True, capture_output=True)

    def connect(self, port, user, password, ssl=True):
        client = redis.Redis("127.0.0.1", port, 0, password, username=user, ssl=ssl, ssl_ca_certs=self.cert, retry=None)
        client.ping()
        return self.enterContext(client)

    def reload(self, process):
        process.send_signal(signal.SIGHUP)
        return next(line for line in process.stderr if "reloaded" in line)

    def test_large_pipelines_pass_and_the_files_are_read_again(self):
        port, process = self.enterContext(serving("dbkv", *self.flags))
        acme, globex = self.connect(port, "acme", "one"), self.connect(port, "globex", "two")
        value, pipeline = os.urandom(3 << 20), acme.pipeline(transaction=False)
        pipeline.set("k", value).get("k").get("k").get("k")
        self.assertTrue(pipeline.execute() == [True, value, value, value])
        self.assertRaises(redis.RedisError, self.connect, port, "acme", "one", ssl=False)

        self.auth.write_text("acme = hunter2")
        complaint = self.reload(process)
        self.assertTrue("line 1" in complaint and "hunter2" not in complaint, complaint)
        self.connect(port, "globex", "two")

        self.auth.write_text('acme = "new"\n')
        self.make_certificate()
        self.assertEqual(self.reload(process), "dbkv: reloaded\n")
        self.assertEqual((acme.strlen("k"), self.connect(port, "acme", "new").dbsize()), (len(value), 1))
        self.assertRaises(redis.AuthenticationError, self.connect, port, "acme", "one")
        self.assertRaises(redis.AuthenticationError, globex.get, "k")

    def test_a_bad_key_is_named_at_the_start(self):
        old_key = self.key.read_text()
        self.make_certificate()
        for key, complaint in ((old_key, "are no pair"), ("text", "no unencrypted private key")):
            self.key.write_text(key)
            with self.assertRaisesRegex(RuntimeError, complaint), serving("dbkv", *self.flags):
                pass
