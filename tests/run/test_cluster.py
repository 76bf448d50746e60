import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import harness
from harness import processes
from harness.data.generator import generate_log
from harness.errors import InputError
from harness.plugins.hashing import PACKAGE
from harness.results.store import Store
from harness.run.cluster import NO_REPORTS
from support import run_here, write_model

TWO_NODES = """
import sys
from harness import processes
from harness.run.cluster import without_cloud_probes
from ray.cluster_utils import Cluster

with processes.watching() as mark, processes.marking(mark), without_cloud_probes():
    node = {"num_cpus": 1, "resources": {"TPU": 0}, "object_store_memory": 100 * 2**20, "memory": 8 * 2**30}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"num_gpus": 1})
    cluster.add_node(**node | {"num_gpus": 2, "num_cpus": 2})
    print(cluster.address, flush=True)
    sys.stdin.read()
"""
# No trial goes on until three are running, so all the cluster's slots must be in use at once.
MEETING = """
import os, time
from pathlib import Path

class Meeting(Encoder):
    def __init__(self, config, view):
        super().__init__(config, view)
        folder = Path({folder!r})
        if folder.exists():
            (folder / str(os.getpid())).touch()
            while len(list(folder.iterdir())) < 3:
                time.sleep(0.05)

    def encode(self):
        return self.ids

class Fatal(Meeting):
    def encode(self):
        os._exit(1)

class Hanging(Model):
    def scorer(self):
        import ctypes
        ctypes.PyDLL(None).pause()
"""


@pytest.fixture(scope="module")
def cluster():
    # Not pytest's folder, whose path is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        environment = os.environ | {
            **NO_REPORTS,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_TMPDIR": folder,
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", TWO_NODES], env=environment, **pipes) as head:
            yield head.stdout.readline().strip(), environment


def join(cluster, folder, *arguments, before=()):
    address, environment = cluster
    command = [*before, sys.executable, "-m", "harness", "run", "--address", address, *arguments]
    return subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True, timeout=400)


def covering(folder, size="1m"):
    """Before a command, which then sees an empty disk in place of the folder."""
    script = f'mount -t tmpfs -o size={size} none "$0" && exec "$@"'
    before = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, str(folder)]
    if not shutil.which("unshare") or subprocess.run([*before, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    return before


def test_trials_spread_over_nodes_and_gpus_and_equal_a_local_run(cluster, tmp_path):
    write_model(tmp_path, MEETING.format(folder=str(tmp_path / "meeting")))
    generate_log(120, 160, 2400).events.to_csv(tmp_path / "log.csv", index=False)
    options = {
        "dataset": tmp_path / "log.csv",
        "model": f"{tmp_path}/my_model.py:Meeting",
        "seeds": 4,
        "protocol": "paper",
    }
    local, _ = run_here(tmp_path / "local", **options, settings={"epochs": 3})
    (tmp_path / "meeting").mkdir()
    arguments = [
        "--dataset=log.csv",
        "--model=my_model.py:Meeting",
        "--seeds=4",
        "--protocol=paper",
        "--set=epochs=3",
        "--gpus-per-trial=1",
    ]
    command = join(cluster, tmp_path, *arguments)
    assert command.returncode == 0, command.stderr
    records = Store(tmp_path / "runs").records()
    devices = {(record.environment["node"], *record.environment["gpus"]) for record in records}
    assert len(devices) == 3 and len({node for node, _ in devices}) == 2
    assert [(each.key, each.metrics) for each in records] == [
        (each.key, each.metrics) for each in local.store.records()
    ]


def test_a_trial_that_kills_every_worker_fails_alone(cluster, tmp_path):
    write_model(tmp_path, MEETING.format(folder=str(tmp_path / "nowhere")))
    command = join(
        cluster,
        tmp_path,
        "--dataset=demo",
        "--model=my_model.py:Fatal",
        "--model=my_model.py:Meeting",
        "--model=popularity",
        "--set=epochs=1",
        "--seeds=1",
        "--protocol=paper",
    )
    assert command.returncode == 1 and "worker died" in command.stdout
    records = {record.model: record for record in Store(tmp_path / "runs").records()}
    assert (records["Fatal"].status, records["popularity"].status) == ("crashed", "finished")
    assert records["Meeting"].environment["gpus"], "GPUs are used without a flag"
    assert not records["popularity"].environment["gpus"]
    assert "on the CPU as its GPU does not work" in command.stderr, "these GPUs are only logical"


def test_a_worker_with_other_source_gives_no_numbers(cluster, tmp_path):
    # Only the command imports this edited copy, whose folder it then takes off the path that Ray hands on.
    shutil.copytree(PACKAGE, tmp_path / "edited" / "harness", ignore=shutil.ignore_patterns("__pycache__"))
    with (tmp_path / "edited" / "harness" / "baselines" / "popularity.py").open("a") as source:
        source.write("EDITED = True\n")
    script = (
        "import sys; sys.path.insert(0, 'edited'); import harness.cli.app, harness.baselines;"
        "del sys.path[0]; harness.cli.app.main()"
    )
    arguments = ["run", "--address", cluster[0], "--dataset=demo", "--model=popularity", "--seeds=1"]
    command = subprocess.run(
        [sys.executable, "-c", script, *arguments],
        env=cluster[1],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert command.returncode == 1 and "source differs" in command.stderr


def test_a_model_that_hangs_in_compiled_code_times_out(cluster, tmp_path):
    write_model(tmp_path, MEETING.format(folder=""))
    arguments = ["--dataset=demo", "--model=my_model.py:Hanging", "--seeds=1", "--protocol=paper"]
    command = join(cluster, tmp_path, *arguments, "--trial-timeout=1")
    (record,) = Store(tmp_path / "runs").records()
    assert command.returncode == 1 and record.error == "it timed out after 1 s (--trial-timeout)"


def test_a_full_disk_is_a_short_message_after_the_trials_that_fitted(cluster, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    arguments = ["--dataset=demo", "--model=random", "--seeds=9", "--protocol=paper", "--workers=1"]
    list_results = ["sh", "-c", '"$@"; code=$?; ls disk/results/*/result.json; exit $code', "sh"]
    command = join(cluster, tmp_path, *arguments, "--out=disk", before=covering(disk) + list_results)
    *earlier, message = command.stderr.splitlines()
    last_trial = [line for line in earlier if "/9]" in line][-1]
    assert command.returncode == 2 and message.startswith("Error: No space is left"), command.stderr
    assert last_trial.startswith(f"[{len(command.stdout.splitlines())}/9]")


@pytest.mark.parametrize("dry_run", [True, False])
def test_a_wrong_address_is_refused(tmp_path, dry_run):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        causes = {
            f"127.0.0.1:{port}": "refused",
            "127.0.0.1": "HOST:PORT",
            f"ray://127.0.0.1:{port}": "Client",
        }
        for address, cause in causes.items():
            with pytest.raises(InputError, match=f"Cannot reach a Ray cluster.*{cause}"):
                harness.run(dataset="demo", model="random", address=address, out=tmp_path, dry_run=dry_run)


MEDDLERS = """
import os, sys
import numpy as np

class Double(Encoder):
    def __init__(self, config, view):
        torch.set_default_dtype(torch.float64)
        torch._C._set_mkldnn_enabled(False)
        Encoder.train_epoch.__code__ = (lambda self: {}).__code__
        self.ballast = np.ones(2**26)
        print("process", os.getpid())
        os.write(2, b"from C")
        super().__init__(config, view)
    def encode(self):
        return self.ids

class Quitter(Encoder):
    def encode(self):
        print("about to quit")
        sys.exit("no licence file")
"""


def test_nothing_that_a_trial_does_to_its_process_reaches_the_next(cluster, tmp_path):
    write_model(tmp_path, MEDDLERS)
    models = ["--model=my_model.py:Double", "--model=my_model.py:Quitter", "--model=gcn"]
    options = [
        "--dataset=demo",
        "--seeds=2",
        "--set=epochs=3",
        "--protocol=paper",
        "--workers=1",
        "--gpus-per-trial=0",
    ]
    command = join(cluster, tmp_path, *models, *options)
    store = Store(tmp_path / "runs")
    records = {(record.model, record.seed): record for record in store.records()}
    alone, _ = run_here(
        tmp_path / "alone", dataset="demo", model="gcn", seeds=2, protocol="paper", settings={"epochs": 3}
    )
    for expected in alone.store.records():
        assert (records["gcn", expected.seed].key, records["gcn", expected.seed].metrics) == (
            expected.key,
            expected.metrics,
        )
    assert records["gcn", 1].peak_memory < records["Double", 0].peak_memory - 400 * 2**20

    logs = {name: (store.trial_folder(each.key) / "output.log") for name, each in records.items()}
    assert logs["Double", 0].read_text() != logs["Double", 1].read_text(), (
        "a process each, so a CUDA error ends it"
    )
    assert "from C" in logs["Double", 0].read_text() and not logs["gcn", 0].exists()
    assert records["Quitter", 0].error == "SystemExit: no licence file"
    assert logs["Quitter", 0].read_text() == "about to quit\n" and "output.log" in command.stderr


NOTEBOOK = """
import sys
from functools import cached_property
import harness, torch
from harness.model import Encoder, EncoderConfig

SCALE = 0.5

class Mine(Encoder):
    class Config(EncoderConfig):
        epochs: int = 2
    def encode(self):
        return self.ids * SCALE
    @cached_property
    def optimiser(self):
        return torch.optim.SGD(self.parameters(), 1.0)

class Fatal(harness.Reranker):
    def rerank(self, candidates):
        import os
        os._exit(3)

options = dict(dataset="demo", seeds=1, protocol="paper")
models = [Mine, {"model": Mine, "reranker": Fatal}, {"model": Mine, "reranker": "quota"}]
there = harness.run(model=models, address=sys.argv[1], gpus_per_trial=0, out="there", **options)
there, here = there.set_index("model"), harness.run(model=Mine, in_process=True, **options)
assert there["failed"].to_dict() == {"Mine": 0, "Mine+quota": 0, "Mine+Fatal": 1}, there
print(there.loc["Mine", "sampled/ndcg_20"], here.loc[0, "sampled/ndcg_20"])
"""


def test_a_class_from_a_notebook_reaches_the_workers_and_one_fatal_reranker_fails_alone(cluster, tmp_path):
    command = subprocess.run(
        [sys.executable, "-c", NOTEBOOK, cluster[0]],
        env=cluster[1],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert command.returncode == 0, command.stderr
    there, here = command.stdout.split()
    assert there == here


LATE_NODE = """
import sys
from ray._private.node import Node
from ray._private.parameter import RayParams

size = {"num_cpus": 1, "memory": 400 * 2**30, "object_store_memory": 100 * 2**20, "resources": {"TPU": 0}}
ports = {"node_manager_port": 0, "min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
node = Node(RayParams(gcs_address=sys.argv[1], **size, **ports), head=False)
print("joined", flush=True)
sys.stdin.read()
"""
LARGE = """
from pathlib import Path
from scaling import SCALE

class Large(Encoder):
    @classmethod
    def memory(cls, config, data):
        return 100 * 2**30
    def encode(self):
        assert not Path({folder!r}, "log.csv").exists(), "the worker sees the command's folder"
        return self.ids * SCALE
"""


def test_a_submitted_job_waits_for_a_node_that_cannot_see_its_files(cluster, tmp_path):
    """It goes last, because Ray takes a while to forget the node."""
    (address, environment), hidden = cluster, covering(tmp_path)
    write_model(tmp_path, LARGE.format(folder=str(tmp_path)))
    (tmp_path / "scaling.py").write_text("SCALE = 0.5\n")
    (temporary := tmp_path / "temporary").mkdir()
    generate_log(120, 160, 2400).events.to_csv(tmp_path / "log.csv", index=False)
    # What `ray job submit` gives its command.
    job_config = {"runtime_env": {}, "metadata": {"job_submission_id": "one", "job_name": "one"}}
    submitted = {"RAY_ADDRESS": address, "RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps(job_config)}
    run = [sys.executable, "-m", "harness", "run", "--dataset=log.csv", "--protocol=paper", "--set=epochs=2"]
    run += ["--model=my_model.py:Large", "--model=popularity", "--tune=2", "--seeds=2", "--gpus-per-trial=0"]
    node = [*hidden, sys.executable, "-c", LATE_NODE, address]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with processes.watching() as mark:
        own = environment | mark | submitted | {"RAY_TMPDIR": str(temporary)}
        command, printed = subprocess.Popen(run, env=own, cwd=tmp_path, stderr=subprocess.PIPE, **pipes), ""
        while "popularity on log" not in printed:
            printed += (line := command.stderr.readline())
            assert line, printed
        with subprocess.Popen(node, env=environment | mark, cwd="/", **pipes) as late:
            assert late.stdout.readline() == "joined\n"
            printed += command.communicate(timeout=400)[1]
    assert command.returncode == 0, printed
    assert f"Joining Ray at {address} (from RAY_ADDRESS)" in printed
    assert "No node has 1 CPU, 0 GPUs and 101.0 GiB for Large on log yet" in printed
    stages = sorted(each.stage for each in Store(tmp_path / "runs").records() if each.model == "Large")
    assert stages == ["final", "final", "search", "search"]
    assert not [*temporary.iterdir(), *Path(environment["RAY_TMPDIR"]).glob("ray/*/artifacts/*/*/driver_*")]
