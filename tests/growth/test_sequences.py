"""Changes in any order, beside a model that is a few dictionaries.

A longer hunt: `STEPS=30 pytest tests/growth/test_sequences.py`.
"""

import os
import shutil
import tempfile
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

import prep
from loaders import ShardDataset
from prep.errors import PrepError
from prep.format import read_manifest
from tests.growth.support import holders, run
from tests.helpers import digests, put, rows, tar_samples, texture

CLASSES = ["ant", "bee", "cat", "dog", "eel"]
RENAMES = [{}, {"ant": "zebra"}, {"cat": "ant"}, {"ant": "bee", "bee": "ant"}, {"ant": "fly", "bee": "fly"}]
ALL_NAMES = ["fly", "eel", "dog", "zebra", "cat", "bee", "ant"]
CONDITIONS = {
    "none": lambda scan, label: True,
    "site!=north": lambda scan, label: scan.site != "north",
    "label!=bee": lambda scan, label: label != "bee",
}
picks = st.integers(0, 999)


@dataclass(frozen=True)
class Scan:
    picture: int
    label: str
    patient: str
    site: str


class Months(RuleBasedStateMachine):
    @initialize(first=st.sampled_from([{}, {"folds": 3}, {"put": "test:site=west"}, {"limit": 15}]))
    def begin(self, first):
        os.chdir(tempfile.mkdtemp(dir=self.home))
        self.scans, self.source, self.month, self.made = {}, {}, 0, 0
        self.said, self.renames, self.fixes, self.refusals = {}, {}, {}, []
        self.placed, self.stored, self.secrets, self.classes, self.job = {}, set(), [], [], None
        self.scans |= self.deliver([self.scan(n // 2, CLASSES[n // 2 % 3]) for n in range(24)])
        assert self.update(labels="m0.csv", group_by="patient", **first)

    def scan(self, patient, label, picture=None):
        self.made += 1
        site = ["north", "south", "east", "west"][patient % 4]
        return f"scan-{self.made:03}.jpg", Scan(picture or self.made, label, f"Patient{patient:03}", site)

    def deliver(self, scans):
        for path, scan in scans:
            put(Path(f"m{self.month}", path), texture(scan.picture, 32, 24))
        self.source |= scans
        lines = (f"{path},{own.label},{own.patient},{own.site}" for path, own in self.source.items())
        put(Path(f"m{self.month}.csv"), "\n".join(["file,label,patient,site", *lines]))
        return dict(scans)

    def pick(self, number):
        return sorted(self.stored)[number % len(self.stored)]

    def label(self, path):
        name = self.fixes.get(path, self.scans[path].label)
        return self.renames.get(name, name)

    @rule(appends=st.booleans(), label=st.sampled_from(CLASSES), known=picks, copied=picks)
    def grow(self, appends, label, known, copied):
        """New patients, a known patient's next scan, and a stored picture under a new name and patient."""
        options, twin, patient = {}, self.scans[self.pick(copied)], self.made
        if appends:
            shutil.rmtree(f"m{self.month}")
            self.month, self.source = self.month + 1, {}
            options = {"append": True, "labels": f"m{self.month}.csv"}
        new = [self.scan(patient, label), self.scan(patient + 1, "ant")]
        new.append(self.scan(int(self.scans[self.pick(known)].patient[-3:]), "cat"))
        new.append(self.scan(patient + 2, twin.label, twin.picture))
        self.scans |= self.deliver(new)
        assert self.update(**options)

    @rule(number=picks)
    def relabel_in_source(self, number):
        """The source's own word changes, which counts even under `--append` while SRC has the file."""
        path = sorted(self.source)[number % len(self.source)]
        scan = replace(self.source[path], label="eel")
        self.deliver([(path, scan)])
        self.scans |= {path: scan} if path in self.scans else {}
        assert self.update()

    @rule(renames=st.sampled_from(RENAMES))
    def rename(self, renames):
        self.update({"renames": renames}, rename_class=[f"{a}={b}" for a, b in renames.items()] or "none")

    @rule(numbers=st.lists(picks, max_size=2))
    def correct(self, numbers):
        fixes = dict.fromkeys(map(self.pick, numbers), "dog")
        lines = (f"label,{path},{name}" for path, name in fixes.items())
        file = put(Path("fixes.csv"), "\n".join(["action,path,other", *lines]))
        assert self.update({"fixes": fixes}, overrides=file if fixes else "none")

    @rule(given=st.booleans())
    def number(self, given):
        self.update(classes=put(Path("classes.txt"), "\n".join(ALL_NAMES)) if given else "none")

    @rule(where=st.sampled_from(list(CONDITIONS)), limit=st.sampled_from([None, "none", 14]))
    def choose(self, where, limit):
        self.update(where=where, limit=limit)

    @rule(
        options=st.sampled_from(
            [{"freeze": "test"}, {"freeze": "none"}, {"put": "none"}, {"put": "test:site=south"}]
        )
    )
    def steer(self, options):
        self.update(**options)

    @rule(put=st.sampled_from([None, "test:site=east"]))
    def resplit(self, put):
        self.update({"placed": {}}, resplit=True, freeze="none", put=put)

    @precondition(lambda self: len(self.secrets) < 20)
    @rule(number=picks, whole_patient=st.booleans(), publishes=st.booleans())
    def erase(self, number, whole_patient, publishes):
        path = self.pick(number)
        patient = self.scans[path].patient
        meant = {p for p, scan in self.scans.items() if scan.patient == patient} if whole_patient else {path}
        pictures = {self.scans[own].picture for own in meant & self.stored}
        copies = {own for own, scan in self.scans.items() if scan.picture in pictures}
        if not copies <= self.stored:  # One that was never read shows only when it is.
            return
        meant |= copies
        published = tar_samples("out")
        summary = prep.erase(
            "work", where=f"patient={patient}" if whole_patient else f"path={path}", allow_loss=True
        )
        assert {*summary.erased, *summary.copies} == meant
        assert summary.datasets or meant.isdisjoint(published)
        self.secrets += [*meant, *(published[own]["jpg"] for own in meant & published.keys())]
        self.secrets += [patient] * whole_patient
        self.scans = {own: scan for own, scan in self.scans.items() if own not in meant}
        self.stored, self.job = self.stored - meant, None
        assert holders(self.secrets, Path("work")) == []
        if publishes:
            prep.shard("work", "out", workers=1)
            self.check(keeps_ids=True)
        else:
            assert self.update()

    def update(self, model=None, **options):
        """False if it is refused, which must change nothing."""
        before = digests("out") if self.job else None
        try:
            summary = run(f"m{self.month}", **options)
        except PrepError as error:
            self.refusals.append(error)
            assert before in (None, digests("out"))
            return False
        vars(self).update(model or {})
        self.said |= {name: value for name, value in options.items() if value is not None}
        stored = {path for path, row in rows("work").items() if row["width"]}
        assert stored >= self.stored
        assert summary.resize.decoded <= len(stored - self.stored)
        self.stored = stored
        self.check(keeps_ids=options.keys().isdisjoint(["rename_class", "classes", "resplit"]))
        return True

    def check(self, keeps_ids):
        listed, classes = rows("work"), list(read_manifest("out").schema.label.classes)
        kept = {path: row for path, row in listed.items() if row["status"] == "kept"}
        assert listed.keys() == self.scans.keys()
        meets = CONDITIONS[self.said.get("where", "none")]
        wanted = {path for path, scan in self.scans.items() if meets(scan, self.label(path))}
        chosen = {path for path, row in listed.items() if row["status"] != "filtered"}
        limit = self.said.get("limit", "none")
        assert chosen <= wanted
        assert chosen == wanted if limit == "none" else len(chosen) <= limit

        published = {
            path: (split, classes[int(sample["cls"])])
            for split in ("train", "val", "test")
            for path, sample in tar_samples("out", split).items()
        }
        assert published == {path: (row["split"], self.label(path)) for path, row in kept.items()}
        if self.said.get("classes", "none") != "none":
            assert classes == ALL_NAMES
        elif keeps_ids:
            assert classes[: len(self.classes)] == self.classes
        self.classes = classes

        splits = defaultdict(set)
        for path, row in kept.items():
            scan, place = self.scans[path], (row["split"], row.get("fold"))
            splits[scan.patient].add(place)
            splits[scan.picture].add(place)
            if self.said.get("freeze") == "test" and row["split"] == "test":
                assert path in self.placed
            if (condition := self.said.get("put", "none")) != "none":
                assert (row["split"] == "test") == condition.endswith(scan.site)
            assert self.placed.setdefault(path, place) == place
        assert all(len(own) == 1 for own in splits.values())

        assert holders(self.secrets, Path("work"), Path("out")) == []
        if self.job:
            dataset, labels = self.job
            assert sorted(dataset.classes[dataset[i][1]] for i in range(len(dataset))) == labels
        self.job = (
            ShardDataset("out", "test"),
            sorted(name for split, name in published.values() if split == "test"),
        )


@pytest.fixture(autouse=True)
def _home(here, monkeypatch):
    monkeypatch.setattr(Months, "home", here.absolute(), raising=False)
    monkeypatch.setattr("prep.commands.run._show_findings", lambda work: None)


def test_every_kind_of_change_in_one_story():
    months = Months()
    months.begin({"folds": 3})
    months.rename({"ant": "bee", "bee": "ant"})
    months.correct([3, 8])
    months.steer({"freeze": "test"})
    months.grow(appends=True, label="eel", known=3, copied=8)
    months.choose("label!=bee", limit=14)
    months.erase(8, whole_patient=True, publishes=True)
    months.number(given=True)
    months.choose("none", limit="none")
    months.resplit("test:site=east")
    assert months.refusals == []


def test_any_sequence_of_changes_keeps_the_promises():
    steps = int(os.environ.get("STEPS", 3))
    run_state_machine_as_test(
        Months, settings=settings(max_examples=steps - 1, stateful_step_count=steps, phases=[Phase.generate])
    )
