"""A real single-node Apache Kafka in KRaft mode, on loopback."""

import fcntl
import hashlib
import json
import logging
import socket
import subprocess
import uuid
from pathlib import Path

import trustme
from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.programs import CACHE, free_port, lacking, program, wait_for

USER, PASSWORD = "monitor", "s3cret-passw0rd"
QUIET = {"logger": logging.getLogger("tests.kafka"), "log_level": 0}
# For a run of minutes, optimising the code costs more than it gives.
SHORT_LIVED_JVM = ("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")


def maven_jars(pom):
    """The folder that holds the dependencies of that POM, fetched once."""
    folder = CACHE / hashlib.sha256(pom.read_bytes()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            (folder / "pom.xml").write_bytes(pom.read_bytes())
            command = [program("mvn"), "-q", "-B", "dependency:copy-dependencies"]
            done = subprocess.run(
                [*command, "-DoutputDirectory=jars"], cwd=folder, capture_output=True, text=True
            )
            if done.returncode:
                lacking(f"Maven could not fetch the jars of {pom.name}: {done.stdout[-500:]}")
            (folder / "complete").touch()
    return folder / "jars"


class Cluster:
    """Topics and messages on any broker."""

    def __init__(self, address):
        self.address = address

    def admin(self):
        return AdminClient({"bootstrap.servers": self.address, **QUIET})

    def topic(self, partitions=1, name=None, **settings):
        name = name or f"prmonitor-test-{uuid.uuid4().hex[:12]}"
        admin = self.admin()
        admin.create_topics([NewTopic(name, partitions, config=settings)])[name].result()

        def led():
            known = admin.list_topics(timeout=10).topics.get(name)
            return known and sum(p.leader >= 0 for p in known.partitions.values()) == partitions

        wait_for(led)
        return name

    def producer(self, **options):
        base = {"bootstrap.servers": self.address, "enable.idempotence": True, "linger.ms": 20}
        return Producer({**base, "retry.backoff.ms": 20, **QUIET, **options})

    def send(self, topic, messages, options=None, **record):
        """Sends dicts as JSON, and bytes or None as they are."""
        producer = self.producer(**options or {})
        for message in messages:
            produce(producer, topic, message, **record)
        assert producer.flush(120) == 0


def produce(producer, topic, message, **record):
    value = json.dumps(message).encode() if isinstance(message, dict) else message
    while True:
        try:
            return producer.produce(topic, value, **record)
        except BufferError:
            producer.poll(0.05)


class Broker(Cluster):
    """Listens in plain text at `address`, and with SASL over TLS at `secure_address`.

    `mutual_address` asks for a client certificate, and `counted_address` gives `relay_port` as its
    own. Its authorizer allows whatever no ACL speaks of.
    """

    def __init__(self, folder):
        self.folder = Path(folder)
        self.port, secure, controller = free_port(), free_port(), free_port()
        super().__init__(f"127.0.0.1:{self.port}")
        self.secure_address = f"127.0.0.1:{secure}"
        self.mutual_address, self.counted_address = (f"127.0.0.1:{free_port()}" for _ in range(2))
        self.relay_port = free_port()
        self.ca_file = self.folder / "ca.pem"
        self._process = None
        jars = maven_jars(Path(__file__).with_name("kafka-pom.xml"))
        self._java = [program("java"), "-Xmx768m", *SHORT_LIVED_JVM, "-cp", f"{jars}/*"]
        authority = self.authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        certificate = authority.issue_cert("127.0.0.1")
        listeners = f"PLAINTEXT://{self.address},SASL_SSL://{self.secure_address}"
        listeners += f",SSL://{self.mutual_address},COUNTED://"
        modules = "org.apache.kafka.common.security"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners}{self.counted_address},CONTROLLER://127.0.0.1:{controller}",
            "advertised.listeners": f"{listeners}127.0.0.1:{self.relay_port}",
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,COUNTED:PLAINTEXT,CONTROLLER:PLAINTEXT"
            ),
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "log.retention.ms": -1,
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.certificates": _one_line(authority.cert_pem.bytes()),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.key": _one_line(_pkcs8(certificate.private_key_pem.bytes())),
            "ssl.keystore.certificate.chain": _one_line(certificate.cert_chain_pems[0].bytes()),
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{modules}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
            ),
        }
        users = []
        for bits in (256, 512):
            key = f"listener.name.sasl_ssl.scram-sha-{bits}.sasl.jaas.config"
            settings[key] = f"{modules}.scram.ScramLoginModule required;"
            users += ["--add-scram", f"SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]"]
        self._settings = self.folder / "server.properties"
        self._settings.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        tool = ["kafka.tools.StorageTool", "format", "-t", "cHJtb25pdG9yLXRlc3RzLg", *users]
        subprocess.run([*self._java, *tool, "-c", self._settings], check=True, capture_output=True)

    def start(self):
        log = self.folder / "kafka.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [*self._java, "kafka.Kafka", self._settings], stdout=output, stderr=output
            )
        wait_for(self._answers, 120, lambda: log.read_text()[-3000:])
        return self

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait(120)
            self._process = None

    def _answers(self):
        assert self._process.poll() is None, (self.folder / "kafka.log").read_text()[-3000:]
        socket.create_connection(("127.0.0.1", self.port), 1).close()
        try:
            return self.admin().list_topics(timeout=2).brokers
        except KafkaException:
            return False


def _pkcs8(pem):
    from cryptography.hazmat.primitives import serialization as s

    key = s.load_pem_private_key(pem, None)
    return key.private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption())


def _one_line(pem):
    return pem.decode().replace("\n", " ")
