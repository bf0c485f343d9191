"""A script's checkpoints work as usual under a check, and the user's folder stays as it was."""

import builtins
import glob
import io
import os
import pickle
import shutil
import subprocess
import sys
import tarfile
import tempfile
from os import remove
from pathlib import Path

import pytest
import safetensors
import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import load_file, save_file, save_model
from support import host_only
from torch import save
from torch_ponte._check.protection.saving import diverting

pytestmark = host_only

OLD, NEW = {"w": torch.zeros(2)}, {"w": torch.ones(3)}


def snapshot(folder):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.is_dir() or (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)

    return {str(path.relative_to(folder)): describe(path) for path in folder.rglob("*")}


def holds(path, expected, **options):
    return torch.equal(torch.load(path, **options)["w"], expected["w"])


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project/old/inner").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    for name in ("last.pt", "best.pt", "old/inner/model.pt"):
        torch.save(OLD, name)
    save_file(OLD, "model.safetensors")
    Path("log.txt").write_text("before\n")
    os.symlink("last.pt", "link.pt")
    return tmp_path / "project"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "diverted").mkdir()
    return tmp_path / "diverted"


@pytest.fixture
def unharmed(project):
    before = snapshot(project)
    yield
    assert snapshot(project) == before


@pytest.fixture
def diverted(unharmed, folder):
    with diverting(folder) as paths:
        yield paths


@pytest.mark.parametrize("name", ["last.pt", Path("new.pt"), "modèle.pt"])
def test_torch_save_reads_back(diverted, project, name):
    save(OLD, name, _use_new_zipfile_serialization=False)
    save(NEW, name)
    assert holds(name, NEW)
    assert holds(name, NEW, mmap=True)
    assert os.path.getsize(os.fsencode(name)) == len(Path(name).read_bytes())
    assert diverted == {str(project / name)}


@pytest.mark.parametrize("name", ["model.safetensors", Path("new.safetensors")])
def test_safetensors_reads_back(diverted, name):
    save_model(torch.nn.Linear(1, 1), name)
    with safetensors.safe_open(filename=name, framework="pt") as file:
        assert isinstance(file, safetensors.safe_open)
        assert file.keys() == ["bias", "weight"]
    save_file(NEW, name)
    assert torch.equal(load_file(name)["w"], NEW["w"])


@pytest.mark.parametrize("skips_tensors", [False, True])
def test_a_missing_folder_raises(unharmed, folder, skips_tensors):
    with diverting(folder, skips_tensors=skips_tensors):
        shutil.rmtree("old")
        for name in ("missing/model.pt", "old/model.pt", "old/inner/model.pt"):
            with pytest.raises(RuntimeError, match="does not exist"):
                torch.save(NEW, name)
            with pytest.raises(safetensors.SafetensorError):
                save_file(NEW, name)


def test_existing_files_are_opened_elsewhere(diverted):
    with open("last.pt", "wb") as file:
        torch.save(NEW, file)
    assert file.name == "last.pt"
    assert holds("last.pt", NEW)
    with Path("log.txt").open("a") as file:
        file.write("after\n")
    with open(b"log.txt", "r+") as file:
        file.write("B")
    assert Path("log.txt").read_text() == "Before\nafter\n"
    with tarfile.open("best.pt", "w") as archive:
        archive.add("log.txt")
    assert tarfile.is_tarfile("best.pt")
    with pytest.raises(FileExistsError):
        Path("model.safetensors").touch(exist_ok=False)


def test_new_files_are_diverted_too(diverted):
    Path("notes.tmp").write_text("one")
    os.replace("notes.tmp", "notes.txt")
    with open("notes.txt", "a") as file:
        file.write(" two")
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        torch.save(NEW, f"{scratch}/model.pt")
        Path(scratch, "data").touch()
    assert Path("notes.txt").read_text() == "one two"


def test_a_child_program_sees_a_temporary_folder(diverted):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "input").write_text("text")
        assert subprocess.check_output(["cat", f"{scratch}/input"]) == b"text"
    assert not os.path.exists(scratch)


def test_modes_and_times_change_only_in_the_view(diverted):
    os.chmod("log.txt", 0o600)
    Path("last.pt").touch()
    os.utime("old", (0, 0))
    os.truncate("best.pt", 1)
    assert (os.stat("log.txt").st_mode & 0o777, os.path.getsize("best.pt")) == (0o600, 1)


def test_a_new_folder_can_be_entered(diverted, project):
    os.makedirs("runs/first")
    os.chdir("runs/first")
    torch.save(NEW, "model.pt")
    assert (Path.cwd(), os.listdir()) == (project / "runs/first", ["model.pt"])
    assert holds(project / "runs/first/model.pt", NEW)
    assert holds("../../last.pt", OLD)


def test_pipes_and_descriptors_pass_through(project, folder):
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    with open("log.txt", "a") as log, diverting(folder) as paths:
        Path("pipe").write_text("piped")
        with open(f"/dev/fd/{log.fileno()}", "a") as file:
            file.write("after\n")
        with open(reader) as file:
            assert file.read() == "piped"
    assert (Path("log.txt").read_text(), paths) == ("before\nafter\n", set())


@pytest.mark.parametrize("variable", ["HF_HOME", "TORCH_HOME"])
def test_a_cache_of_downloads_only_grows(project, folder, monkeypatch, variable):
    monkeypatch.setenv(variable, str(project / "old"))
    with diverting(folder):
        torch.save(NEW, "old/download")
        os.replace("old/download", "old/inner/new.pt")
        torch.save(NEW, "old/inner/model.pt")
    with diverting(folder, skips_tensors=True):
        torch.save(NEW, "old/inner/empty.pt")
    assert sorted(os.listdir("old/inner")) == ["model.pt", "new.pt"]
    assert holds("old/inner/new.pt", NEW)
    assert holds("old/inner/model.pt", OLD)


def test_a_cache_that_holds_the_project_is_guarded(unharmed, folder, monkeypatch):
    monkeypatch.setenv("HF_HOME", ".")
    with diverting(folder):
        torch.save(NEW, "new.pt")
        assert holds("new.pt", NEW)


@pytest.mark.parametrize(("owner", "move"), [(os, "replace"), (shutil, "move"), (Path, "rename")])
@pytest.mark.parametrize("name", ["last.pt", "new.ckpt"])
def test_saving_under_a_temporary_name(diverted, project, owner, move, name):
    torch.save(OLD, "draft")
    getattr(owner, move)(Path("draft"), name)
    with tempfile.NamedTemporaryFile(dir=".", delete=False) as file:
        torch.save(NEW, file)
    getattr(owner, move)(Path(file.name), name)
    assert holds(name, NEW)
    assert not os.path.exists("draft")
    assert diverted == {str(project / name)}


def test_rotating_files(diverted):
    os.rename("last.pt", "previous.pt")
    assert not os.path.exists("last.pt")
    torch.save(NEW, "last.pt")
    assert holds("previous.pt", OLD)
    os.replace("previous.pt", "oldest.pt")
    os.chmod("oldest.pt", 0o600)
    with open("oldest.pt", "ab") as file:
        file.write(b"more")
    remove("best.pt")
    Path("link.pt").unlink()
    assert sorted(glob.glob("*.pt")) == ["last.pt", "oldest.pt"]
    with pytest.raises(FileNotFoundError):
        os.remove("best.pt")


def test_rotating_folders(diverted):
    with pytest.raises(OSError, match="not empty"):
        os.rmdir("old")
    os.rename("old", "older")
    os.mkdir("draft")
    torch.save(NEW, "draft/model.pt")
    Path("draft/step.txt").write_text("1")
    os.rename("draft", "old")
    assert holds("old/model.pt", NEW)
    assert holds("older/inner/model.pt", OLD)
    shutil.rmtree("older")
    assert sorted(map(str, Path().glob("*/*"))) == ["old/model.pt", "old/step.txt"]


def test_a_numbered_checkpoint_folder_is_not_left_to_resume_from(diverted):
    os.makedirs("checkpoint-2")
    Path("checkpoint-2/trainer_state.json").write_text("{}")
    assert os.listdir("checkpoint-2") == ["trainer_state.json"]


@pytest.mark.parametrize(("owner", "copy"), [(shutil, "copyfile"), (shutil, "copy2"), (os, "link")])
def test_copying_to_the_best(diverted, owner, copy):
    torch.save(NEW, "last.pt")
    os.remove("best.pt")
    for name in ("best.pt", "new.pt"):
        getattr(owner, copy)("last.pt", name)
        assert holds(name, NEW)


def test_links_and_relative_paths_lead_to_one_file(diverted, project):
    torch.save(NEW, "link.pt")
    os.chdir("old")
    assert holds("../last.pt", NEW)
    torch.save(OLD, "step.pt")
    os.remove("../link.pt")
    os.symlink("old/step.pt", "../link.pt")
    assert holds(project / "link.pt", OLD)
    assert Path("../link.pt").resolve() == project / "old/step.pt"


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:torch.distributed is disabled")
def test_torchscript_and_distributed_checkpoints(project, folder):
    dcp.save({"w": torch.zeros(3)}, checkpoint_id="sharded")
    before, loaded = snapshot(project), {"w": torch.empty(3)}
    with diverting(folder):
        if hasattr(torch.jit, "save"):
            torch.jit.save(torch.jit.trace(torch.nn.ReLU(), torch.ones(1)), "last.pt")
            assert torch.jit.load("last.pt")(torch.tensor(-1.0)) == 0
        with pytest.warns(UserWarning, match="existing checkpoint"):
            dcp.save(NEW, checkpoint_id="sharded")
        dcp.load(loaded, checkpoint_id="sharded")
    assert torch.equal(loaded["w"], NEW["w"])
    assert snapshot(project) == before


def test_skipped_tensors_are_not_read(unharmed, folder):
    huge, buffer = {"w": torch.zeros(1).expand(10**12), "unpicklable": lambda: 0}, io.BytesIO()
    with diverting(folder, skips_tensors=True):
        torch.save(huge, "last.pt")
        torch.save(huge, "new.pt", _use_new_zipfile_serialization=False)
        torch.save(huge, buffer)
        save_file({"w": huge["w"]}, "model.safetensors")
        assert [os.path.getsize(x) for x in ("last.pt", "new.pt", "model.safetensors")] == [0] * 3
    assert buffer.getvalue() == b""


def test_processes_share_the_view(project, folder):
    other = """
import os, pathlib, sys, torch
from torch_ponte._check.protection.saving import diverting
guard = diverting(pathlib.Path(sys.argv[1]))
guard.__enter__()
assert "safetensors" not in sys.modules
from safetensors.torch import save_file
save_file(torch.load("new.pt"), "model.safetensors")
os.remove("best.pt")
for name in ("log.txt", "fresh.txt"):
    with open(name, "a") as file:
        file.write("other")
"""
    before = snapshot(project)
    with diverting(folder):
        torch.save(NEW, "new.pt")
        Path("fresh.txt").write_text("first ")
        subprocess.run([sys.executable, "-c", other, folder], check=True)
        assert torch.equal(load_file("model.safetensors")["w"], NEW["w"])
        assert Path("log.txt").read_text() == "before\nother"
        assert not os.path.exists("best.pt")
        assert Path("fresh.txt").read_text() == "first other"
    assert snapshot(project) == before


def test_the_replacements_pass_for_the_originals(diverted):
    class Holder:
        stat = os.stat

    def forward(x):
        return x + os.path.exists("new.pt") + os.path.getsize("log.txt")

    assert os.stat in os.supports_fd
    assert Holder().stat("log.txt").st_size == 7
    assert all(pickle.loads(pickle.dumps(x)) is x for x in (open, os.stat, shutil.copyfile))
    torch.save(NEW, "new.pt")
    assert torch.compile(forward, backend="eager")(torch.zeros(())) == 8


def test_leaving_restores_everything(project, folder):
    def functions():
        return [builtins.open, io.open, os.stat, remove, safetensors.safe_open, shutil.copyfile]

    before = functions()
    with diverting(folder):
        torch.save(NEW, "last.pt")
        kept = open
    assert list(map(id, functions())) == list(map(id, before))
    assert holds("last.pt", OLD, mmap=True)
    with kept("last.pt", "rb") as file:
        assert holds(file, OLD)
