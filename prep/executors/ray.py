"""Run parts as tasks on a Ray cluster that is already running.

Ray carries only the description of a part and its small result. The images go through the file system, so
every node must see the source, the workspace and the output under the paths that this process uses. A part
writes its file under a unique name and then renames it, which is why Ray may safely run one twice.

No cluster is ever started here: a private one would only be a slower `--executor local`.
"""

import io
import logging
import os
import pickle
import signal
import socket
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from prep.errors import PrepError
from prep.executors.local import ONE_THREAD
from prep.format.storage import LocalStore

_Part = TypeVar("_Part")
_Result = TypeVar("_Result")

_RETRIES = 3
_CONNECT_SECONDS = 5
_CANCEL_SECONDS = 30

# These decide what is stored. A node without pillow-heif, say, would record good files as rejects.
_LIBRARIES = (
    "shardprep",
    "cykooz-resizer",
    "imagecodecs",
    "imagehash",
    "lmdb",
    "numpy",
    "opencv-python-headless",
    "pillow",
    "pillow-heif",
    "pillow-simd",
    "scipy",
    "simplejpeg",
    "tifffile",
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Failure:
    """A worker's error, sent as a value because Ray would raise it wrapped in a class of its own."""

    error: PrepError | OSError
    node: str
    unseen: Path | None
    """If a file was not found, the highest folder or file on its path that the node lacks."""


def map_on_ray(
    work: Callable[[_Part], _Result], parts: Iterable[_Part], workers: int | None
) -> Generator[tuple[int, _Result], None, None]:
    """Yield each part's number and result as it finishes, in no particular order.

    Parts are drawn only as they are needed: `workers` are in flight, or else two for each CPU that the
    cluster has at the time. The part of a lost worker is run again. If a part fails or the generator is
    closed early, the others are stopped before control returns.
    """
    _join_cluster()
    import ray

    task = ray.remote(num_cpus=1, max_retries=_RETRIES, runtime_env={"env_vars": ONE_THREAD})(_attempt)
    if not ray.cluster_resources().get("CPU"):
        log.info("The Ray cluster has no CPUs yet; waiting for a node to join.")
    waiting = enumerate(parts)
    # Futures, because signal handlers of our own do not interrupt `ray.wait`.
    running: dict[Future[Any], tuple[int, Any]] = {}
    try:
        while True:
            room = workers or 2 * max(1, int(ray.cluster_resources().get("CPU", 0)))
            for number, part in islice(waiting, max(0, room - len(running))):
                reference = task.remote(_versions(), *_pack((work, part)))
                running[reference.future()] = number, reference
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future)[0], _result(future)
    finally:
        for _, reference in running.values():
            ray.cancel(reference, force=True)
        wait(running, _CANCEL_SECONDS)


def _join_cluster() -> None:
    try:
        import ray
    except ImportError as error:
        raise PrepError(
            "--executor ray needs Ray; install it here and on every node with pip install 'shardprep[ray]'."
        ) from error
    if ray.is_initialized():
        return
    address = _find_cluster()
    on_sigterm = signal.getsignal(signal.SIGTERM)
    # Stdout is the summary's. Ray reports a dead worker there whatever `log_to_driver` says.
    ray._private.worker._worker_logs_enabled = False
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise PrepError(
            f"Cannot join the Ray cluster at {address} ({_gist(error)}); check RAY_ADDRESS, and that this "
            "machine has the cluster's versions of Ray and Python."
        ) from error
    finally:
        # Ray has put in a handler of its own.
        if on_sigterm is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)


def _find_cluster() -> str:
    """An address at which a cluster answers. Left to itself, Ray spends minutes on one that is wrong."""
    from ray._private import services  # Ray has no public way to look for a cluster without joining it.

    remedy = "start one with `ray start --head`, or set RAY_ADDRESS to the HOST:PORT of its head"
    try:
        address: str = services.get_ray_address_from_environment("auto", None)
    except ConnectionError:
        raise PrepError(f"No Ray cluster is running on this machine; {remedy}.") from None
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        host, port = url.hostname, url.port
    except ValueError:
        host = port = None
    if not (host and port):  # Which includes "local", Ray's word for starting a new cluster.
        raise PrepError(f"RAY_ADDRESS={address} does not name a running Ray cluster; {remedy}.")
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise PrepError(
            f"No Ray cluster answers at {address} ({error.strerror or error}); {remedy}."
        ) from None
    if not url.scheme and not services.find_node_ids():
        raise PrepError(
            f"This machine is not a node of the Ray cluster at {address}; run the command on one, or join "
            f"with `ray start --address={address} --num-cpus=0`."
        )
    return address


def _pack(job: object) -> tuple[bytes, list[Path]]:
    """The pickled job, and the folders that it names, which a worker must find rather than make anew."""
    from ray import cloudpickle

    paths: set[Path] = set()

    class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> Any:
            if isinstance(value, Path):
                paths.add(value)
            elif isinstance(value, LocalStore):
                paths.add(Path(value.root))
            return super().reducer_override(value)

    Pickler(file := io.BytesIO()).dump(job)
    return file.getvalue(), sorted(filter(os.path.isdir, paths))


def _result(future: Future[Any]) -> Any:
    from ray.exceptions import RayError, RayTaskError

    try:
        outcome = future.result()
    except RayTaskError as error:
        if "No module named 'prep" not in str(error):
            raise
        raise PrepError("A Ray node lacks shardprep; install the same version on every node.") from error
    except RayError as error:
        raise PrepError(
            f"Ray could not finish a part ({_gist(error)}), most likely for want of memory; finished parts "
            "are kept, so run the command again with fewer --workers."
        ) from error
    if not isinstance(outcome, _Failure):
        return pickle.loads(outcome)
    if outcome.unseen and os.path.exists(outcome.unseen):
        raise PrepError(
            f"The Ray node {outcome.node} cannot see {outcome.unseen}; put the source, the workspace and the "
            "output on a file system that every node mounts at the same path."
        ) from outcome.error
    raise outcome.error


def _attempt(versions: dict[str, str], job: bytes, folders: list[Path]) -> bytes | _Failure:
    """What a worker runs. Job and result are pickled by us, since Ray would make their arrays read-only."""
    node = socket.gethostname()
    try:
        for name, theirs in _versions().items():
            if theirs != versions.get(name):
                raise PrepError(
                    f"The Ray node {node} has {theirs} where this machine has {versions.get(name)}, so "
                    "their results would differ; install the same packages on every node."
                )
        for folder in folders:
            folder.stat()
        work, part = pickle.loads(job)
        return pickle.dumps(work(part))
    except (PrepError, OSError) as error:
        return _Failure(error, node, _unseen(error))


def _unseen(error: BaseException | None) -> Path | None:
    while error is not None:
        if isinstance(error, FileNotFoundError) and isinstance(error.filename, str | bytes | os.PathLike):
            path = Path(os.fsdecode(error.filename))
            return next((step for step in (*reversed(path.parents), path) if not os.path.exists(step)), None)
        error = error.__cause__ or error.__context__
    return None


@cache
def _versions() -> dict[str, str]:
    versions = {}
    for name in _LIBRARIES:
        try:
            versions[name] = f"{name} {metadata.version(name)}"
        except metadata.PackageNotFoundError:
            versions[name] = f"no {name}"
    return versions


def _gist(error: Exception) -> str:
    """The first sentence of one of Ray's long messages."""
    return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".:") or type(error).__name__
