"""The manifest is valid. No Kubernetes runs it here; test_image.py runs its containers' commands."""

import subprocess
import sys
from pathlib import Path

from tests.cluster.support import MANIFEST, containers, kubernetes_jobs


def validate(path):
    validator = Path(sys.executable).with_name("kubernetes-validate")
    return subprocess.run([validator, "--strict", path], capture_output=True, text=True)


def test_every_job_fits_the_schema_which_a_misspelt_field_does_not(tmp_path):
    done = validate(MANIFEST)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(f"job/{job['metadata']['name']} " in done.stdout for job in kubernetes_jobs()), done.stdout

    misspelt = tmp_path / "misspelt.yaml"
    misspelt.write_text(MANIFEST.read_text().replace("completionMode:", "completionsMode:"))
    assert validate(misspelt).returncode != 0


def test_each_indexed_job_covers_all_slices_and_the_next_job_commits_it():
    jobs = kubernetes_jobs()
    assert [job["spec"].get("completionMode") for job in jobs] == ["Indexed", None] * 3
    for indexed, following in zip(jobs[::2], jobs[1::2], strict=True):
        [task] = containers(indexed)
        assert task["args"][-2:] == ["--task", f"$(JOB_COMPLETION_INDEX)/{indexed['spec']['completions']}"]
        assert containers(following)[0]["args"] == [*task["args"][:-2], "--commit-only"]


def test_what_the_schema_cannot_see_is_right():
    for job in kubernetes_jobs():
        pod = job["spec"]["template"]["spec"]
        assert pod["restartPolicy"] == "Never"  # A failure policy allows no other.
        assert {rule["action"] for rule in job["spec"]["podFailurePolicy"]["rules"]} == {"Ignore", "FailJob"}
        for container in containers(job):
            assert all(isinstance(word, str) for word in container["args"])
            assert [mount["name"] for mount in container["volumeMounts"]] == [
                volume["name"] for volume in pod["volumes"]
            ]
