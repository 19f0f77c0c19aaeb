"""What the command does before Spark starts, and the parts that need no JVM."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from r2monitor.apps.spark.client import Client
from r2monitor.apps.spark.kafka import kafka_options
from r2monitor.apps.spark.settings import check_settings
from r2monitor.apps.spark.summarise import buckets_span
from r2monitor.client.sender import StoppedError
from r2monitor.config.load import load_config, parse_config
from r2monitor.core.errors import UserError
from r2monitor.core.timebase import MINUTE, SECOND
from tests.support.live import R2MONITOR, ROOT, command, eventually, fetch, free_port, running
from tests.support.metrics import B, ndjson, pairs
from tests.test_moments import GOOD

FILES = "sources: [{type: file, path: 'in/*'}]\n"
BODY = ndjson([GOOD | {"time": "2020-01-01"}])


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("", "needs a file or kafka source"),
        ("sources: [{type: stdin}]", "not stdin"),
        ("sources: [{type: redis, streams: [a]}]", "not redis"),
        (FILES + "models: {a: {windows: [1h, 1000]}}", "models.a.windows: .* count window 1000"),
        (FILES + "defaults: {join: {settle: 1m}}", "defaults.join.settle"),
        (FILES + "models: {a: {join: {wait: 1h}}}", "models.a.join.wait"),
        (FILES + "join_max_size: 1GB", "join_max_size"),
        (FILES + "fields: {label: null}", "an id and a label"),
    ],
)
def test_what_cannot_be_honoured_is_refused(config, message):
    with pytest.raises(UserError, match=message):
        check_settings(parse_config(config))


@pytest.mark.parametrize(
    ("settings", "span"),
    [
        ("{}", 60 * 5 * SECOND),
        ("{windows: [7d], bias: {block_interval: 1h}}", 60 * 12 * MINUTE),
        ("{windows: [10s, 25s]}", 5 * SECOND),
    ],
)
def test_a_bucket_divides_every_step_and_the_block_interval(settings, span):
    assert buckets_span(parse_config(f"defaults: {settings}").defaults) == span


def test_the_example_config_suits_the_job():
    config = load_config(ROOT / "config/spark.yaml")
    check_settings(config)
    assert buckets_span(config.defaults) == 60 * MINUTE


def kafka(settings):
    return kafka_options(
        "k", parse_config(f"sources: {{type: kafka, topics: [b, a], {settings}}}").sources[0]
    )


def test_kafka_settings_are_given_javas_names():
    assert kafka(
        "brokers: [x:1, y:2], client: {security.protocol: SASL_SSL, sasl.mechanisms: SCRAM-SHA-512,"
        """ sasl.username: me, sasl.password: 'a"b\\c', ssl.ca.location: /ca.pem}"""
    ) == {
        "kafka.bootstrap.servers": "x:1,y:2",
        "kafka.isolation.level": "read_committed",
        "kafka.security.protocol": "SASL_SSL",
        "kafka.sasl.mechanism": "SCRAM-SHA-512",
        "kafka.sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required "
        'username="me" password="a\\"b\\\\c";',
        "kafka.ssl.truststore.type": "PEM",
        "kafka.ssl.truststore.location": "/ca.pem",
        "subscribe": "a,b",
        "startingOffsets": "earliest",
        "includeHeaders": "true",
        "failOnDataLoss": "false",
    }


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("client: {ssl.key.location: key.pem}", "cannot take ssl.key.location"),
        ("client: {sasl.password: hidden}", r"cannot take sasl.password\.$"),
        ("schema_registry: 'http://127.0.0.1:1'", "JSON messages only"),
    ],
)
def test_other_kafka_settings_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        kafka(settings)


def test_without_pyspark_the_extra_is_named():
    script = "import sys; sys.modules['pyspark'] = None; from r2monitor.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "spark", "any.yaml"], capture_output=True, text=True)
    assert (done.returncode, "extra `spark`" in done.stderr) == (2, True)


def test_a_wrong_token_or_a_daemon_with_the_same_source_stops_the_job(daemon, tmp_path):
    fed = daemon("http: {token: sesame}\nsources: [{type: http}, {type: file, path: 'in/*'}]")
    for token, message in ("other", "401"), ("sesame", "would count twice"):
        (tmp_path / "job.yaml").write_text(f"{FILES}http: {{token: {token}}}\nlisten: 127.0.0.1:{fed.port}")
        done = command("spark", "job.yaml", "--listen", "127.0.0.1:0", cwd=tmp_path)
        assert done.returncode == 2
        assert message in done.stderr


def test_the_daemon_option_leaves_the_jobs_sources_out_and_the_client_waits_for_it(tmp_path, caplog):
    (tmp_path / "pairs.ndjson").write_bytes(ndjson(pairs(B)))
    config, address, stopping = tmp_path / "both.yaml", f"127.0.0.1:{free_port()}", threading.Event()
    config.write_text(f"state_dir: {tmp_path}/data\nsources: [{{type: file, path: {tmp_path}/pairs.ndjson}}]")
    client = Client(f"http://{address}", load_config(config), stopping)
    with ThreadPoolExecutor() as pool:
        try:
            sent = pool.submit(client.send, "k", BODY)
            eventually(lambda: "waiting for the daemon" in caplog.text)
            with running([*R2MONITOR, "spark", config, "--daemon", "--listen", address], tmp_path / "log"):
                assert sent.result(60) == client.send("k", BODY) == 1
                client.check(["file"])
                assert b'r2monitor_pairs_total{model="default"} 4' in fetch(f"http://{address}/metrics").body
            unsent = pool.submit(client.send, "l", BODY)
        finally:
            stopping.set()
    assert isinstance(unsent.exception(), StoppedError)
