"""A real Kafka broker on loopback, with one plain listener and one that wants TLS and a password."""

import os
import shutil
import subprocess
import time
from contextlib import closing

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource, ConfigResourceType

from dbt.adapters.lakeflow.spark.local.jars import cached_jars, spark_submit
from scripts.thrift_server import free_port, wait_for_port

PASSWORD = "it's-0nly-for-kafka"
_PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"


def login(password):
    return f'{_PLAIN} username="ann" password="{password}";'


def java_tool(name):
    return f"{os.environ['JAVA_HOME']}/bin/{name}" if "JAVA_HOME" in os.environ else shutil.which(name)


class Broker:
    def __init__(self, folder):
        self.folder, (self.port, self.secure_port, controller) = folder, (free_port() for _ in range(3))
        self.servers, self.secure_servers = (f"127.0.0.1:{port}" for port in (self.port, self.secure_port))
        self.keystore = folder / "keystore.p12"
        certificate = ["-dname", "CN=test", "-ext", "san=ip:127.0.0.1", "-keyalg", "EC", "-storepass", "for-tls"]
        self._run([java_tool("keytool"), "-genkeypair", "-keystore", self.keystore, *certificate])
        listeners = f"PLAINTEXT://{self.servers},SASL_SSL://{self.secure_servers},CONTROLLER://127.0.0.1:{controller}"
        settings = {
            **{"process.roles": "broker,controller", "node.id": 1, "log.dirs": folder / "data"},
            **{"listeners": listeners, "advertised.listeners": listeners, "controller.listener.names": "CONTROLLER"},
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
            **{"ssl.keystore.location": self.keystore, "ssl.keystore.password": "for-tls"},
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{_PLAIN} user_ann="{PASSWORD}";',
            **{"auto.create.topics.enable": "false", "offsets.topic.replication.factor": 1},
            "offsets.topic.num.partitions": 1,
            **{f"transaction.state.log.{key}": 1 for key in ("replication.factor", "min.isr", "num.partitions")},
            **{"log.cleaner.backoff.ms": 200, "log.cleaner.dedupe.buffer.size": 1 << 22},
        }
        self._settings = folder / "server.properties"
        self._settings.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        # Spark's resolver leaves out Scala itself.
        (scala,) = (spark_submit().parents[1] / "jars").glob("scala-library-*.jar")
        jars = cached_jars("org.apache.kafka:kafka_2.13:4.1.0", ("",), None, lambda: None)
        self._java = [java_tool("java"), "-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", f"{scala}{os.pathsep}{jars}/*"]
        self._run([*self._java, "kafka.tools.StorageTool", "format", "-t", "a" * 21 + "A", "-c", self._settings])

    def start(self):
        with (self.folder / "broker.log").open("a") as log:
            self._process = subprocess.Popen([*self._java, "kafka.Kafka", self._settings], stdout=log, stderr=log)
        wait_for_port(self.port, self._process)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def create(self, topic, partitions):
        with self._admin() as admin:
            admin.create_topics({topic: {"num_partitions": partitions, "replication_factor": 1}})

    def grow(self, topic, partitions):
        with self._admin() as admin:
            admin.create_partitions({topic: partitions})

    def expire(self, topic, partition, before):
        with self._admin() as admin:
            admin.delete_records({TopicPartition(topic, partition): before})

    def delete(self, topic):
        with self._admin() as admin:
            admin.delete_topics([topic])

    def remake(self, topic):
        self.delete(topic)
        self.create(topic, 1)

    def compact(self, topic, without_offset):
        """The cleaner takes only a segment that has ended, which one does when a later record comes."""
        settings = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
        with self._admin() as admin:
            admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, settings)])
        for _ in range(60):
            self.send(topic, 0, 0, key=b"last")
            consumer = KafkaConsumer(topic, bootstrap_servers=self.servers, auto_offset_reset="earliest")
            with closing(consumer):
                offsets = [record.offset for records in consumer.poll(5000).values() for record in records]
            if offsets and without_offset not in offsets:
                return
            time.sleep(0.5)
        raise AssertionError(f"{topic} was not compacted.")

    def send_in_a_transaction(self, topic, *values):
        with closing(KafkaProducer(bootstrap_servers=self.servers, transactional_id="test")) as producer:
            producer.init_transactions()
            producer.begin_transaction()
            for value in values:
                producer.send(topic, str(value).encode(), partition=0)
            producer.commit_transaction()

    def send(self, topic, partition, *values, key=None):
        with closing(KafkaProducer(bootstrap_servers=self.servers, acks="all")) as producer:
            for sent in [producer.send(topic, str(value).encode(), key, partition=partition) for value in values]:
                sent.get(60)

    def _admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.servers))

    def _run(self, command):
        finished = subprocess.run(command, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stdout + finished.stderr
