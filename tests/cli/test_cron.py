"""What an unattended job meets. These run linfit in processes of its own."""

import os
import resource
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest
from command_line import PROCESS, predict, run, run_process, train, write_config
from samples import line, shops

import linfit
from linfit.io import files

pytestmark = pytest.mark.usefixtures("folder")


def start(*arguments, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*PROCESS, *arguments], **pipes | options)


def drafts():
    return list(Path().glob(".*.draft"))


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_run_that_is_stopped_midway_leaves_the_old_output(sent):
    train(line(), "LADRegression")
    Path("out.csv").write_text("old")
    process = start("predict", "model.pkl", "-", "-o", "out.csv")
    process.stdin.write(b"x\n")
    # The input stays open, so the run cannot finish.
    while not any(draft.stat().st_size for draft in drafts()):
        process.stdin.write(b"1.5\n" * 500_000)
    process.send_signal(sent)
    assert process.wait(timeout=10) in (-sent, 128 + sent)
    assert b"Traceback" not in process.stderr.read()
    assert Path("out.csv").read_text() == "old"
    assert sent == signal.SIGKILL or not drafts()


def test_ctrl_c_stops_the_workers_too():
    write_config(line(2000), "LADRegression", inference={"resamples": 100_000})
    process = start("train", "config.yaml", "--jobs", "2", start_new_session=True)
    time.sleep(3)
    os.killpg(process.pid, signal.SIGINT)
    _, err = process.communicate(timeout=20)
    assert (process.returncode, err.strip()) in [(130, b"Interrupted."), (130, b"")]
    assert not Path("model.pkl").exists()


def test_a_full_disk_changes_nothing():
    train(line(), "LADRegression")
    Path("out.csv").write_text("old")
    before = Path("model.pkl").read_bytes()

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    options = {"code": 1, "preexec_fn": no_room, "env": os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}}
    assert "model.pkl: File too large" in run_process("train", "config.yaml", "--set", "seed=1", **options).err
    assert "out.csv" in run_process("predict", "model.pkl", "data.csv", "-o", "out.csv", **options).err
    assert (Path("model.pkl").read_bytes(), Path("out.csv").read_text(), drafts()) == (before, "old", [])


def test_a_folder_that_cannot_be_written_is_refused_before_fitting(monkeypatch):
    write_config(line(), "LADRegression")
    assert "no folder" in run("train", "config.yaml", "-o", "absent/model.pkl", code=2).err
    # Permissions do not bind root, who runs the tests in CI.
    monkeypatch.setattr(files.os, "access", lambda *_: False)
    assert "model.pkl: Permission denied" in run("train", "config.yaml", code=1).err


def test_two_writers_at_once_do_not_mix():
    with files.replacing(Path("out")) as first, files.replacing(Path("out")) as second:
        for _ in range(3):
            first.write(b"1" * 10_000)
            second.write(b"2" * 20_000)
    assert Path("out").read_bytes() == b"1" * 30_000


def test_an_output_that_is_an_input_is_refused():
    train(line(), "LADRegression")
    Path("link.csv").symlink_to("data.csv")
    os.link("data.csv", "hard.csv")
    for name in ("data.csv", "link.csv", "hard.csv"):
        assert "also an input" in run("predict", "model.pkl", "data.csv", "-o", name, code=2).err


def test_an_output_that_is_standard_input_is_refused():
    train(line(), "LADRegression")
    with open("data.csv") as source:
        assert "also an input" in run_process("predict", "model.pkl", "-", "-o", "data.csv", stdin=source, code=2).err


def test_closed_or_full_standard_streams():
    write_config(line(), "LADRegression")
    assert start("train", "config.yaml", preexec_fn=lambda: os.closerange(0, 3)).wait() == 0
    before = Path("model.pkl").read_bytes()
    with open("/dev/full", "w") as full:
        process = start("train", "config.yaml", "--set", "seed=1", stdout=full)
    assert (process.stderr.read(), process.wait()) == (b"Error: standard output: No space left on device.\n", 1)
    assert Path("model.pkl").read_bytes() == before


def test_old_drafts_of_killed_runs_are_cleared():
    old, fresh = Path(f".out.{'0' * 12}.draft"), Path(f".out.{'1' * 12}.draft")
    for draft in (old, fresh):
        draft.touch()
    os.utime(old, (0, 0))
    with files.replacing(Path("out")):
        pass
    assert drafts() == [fresh]


def test_links_pipes_and_descriptors_behave_as_in_a_shell():
    train(line(), "LADRegression")
    expected = predict(line()).out
    Path("real.csv").write_text("old")
    Path("real.csv").chmod(0o600)
    Path("link.csv").symlink_to("real.csv")
    predict(line(), "-o", "link.csv")
    assert Path("link.csv").is_symlink()
    assert (Path("real.csv").read_text(), Path("real.csv").stat().st_mode & 0o777) == (expected, 0o600)

    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("pipe").read_text()), daemon=True)
    reader.start()
    predict(line(), "-o", "pipe")
    reader.join(10)
    assert received == [expected]

    with open("real.csv", "a") as log:
        assert start("predict", "model.pkl", "new.csv", "-o", "/dev/stdout", stdout=log).wait() == 0
    assert Path("real.csv").read_text() == expected * 2


def test_a_closed_pipe_ends_quietly():
    train(line(20_000), "LADRegression")
    Path("model.pkl").rename("first.pkl")
    for arguments in (["predict", "first.pkl", "data.csv"], ["explain", "first.pkl"], ["train", "config.yaml"]):
        process = start(*arguments)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert linfit.load("model.pkl").record.rows == 20_000


def test_the_folder_locale_and_environment_do_not_matter(folder):
    table = shops().drop(columns="won").replace("York", "Zürich")
    train(table, "LinearRuleRegression", data={"calendar": ["weekday"]})
    expected = predict(table, "--keep", "town").out
    # These stand for the processor: they choose BLAS's kernels, each of which rounds in its own way.
    bare = {name: value for name, value in os.environ.items() if name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    hostile = bare | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "TZ": "Pacific/Kiritimati"}
    run_process("train", folder / "config.yaml", "-o", folder / "again.pkl", "--jobs", 3, cwd="/", env=bare)
    assert run_process("predict", "again.pkl", "data.csv", "--keep", "town", env=hostile).out == expected
    assert "Zürich" in run_process("explain", "again.pkl", env=hostile).out


@pytest.mark.parametrize(
    ("arguments", "also_absent"),
    [
        (["train", "config.yaml"], []),
        (["predict", "model.pkl", "data.csv", "--keep", "town", "--reasons", "1"], ["joblib", "yaml"]),
        (["explain"], ["pyarrow", "joblib", "rich.console"]),
        (["--help"], ["pyarrow", "numpy"]),
    ],
)
def test_commands_import_only_what_they_need(arguments, also_absent):
    train(shops().drop(columns="won"), "QuantileRegression", {"quantile": [0.1, 0.9]})
    log = run_process(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).err
    imported = {entry.split("|")[-1].strip() for entry in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"pandas", "sklearn", "scipy", "cvxpy", "matplotlib", *also_absent}


def test_version_and_completion():
    assert run("--version").out == f"linfit {linfit.__version__}\n"
    asked = {"_LINFIT_COMPLETE": "complete_bash", "COMP_WORDS": "linfit models Lo", "COMP_CWORD": "2"}
    assert run_process(env=os.environ | asked).out.split() == [
        "LogisticRegression",
        "LowessRegression",
        "LogisticRuleRegression",
    ]


def test_an_output_may_not_join_the_input_files():
    train(line(), "LADRegression")
    Path("in").mkdir()
    line().to_csv("in/a.csv", index=False)
    for data in ("in", "in/*.csv"):
        assert "would join" in run("predict", "model.pkl", data, "-o", "in/out.csv", code=2).err
    run("predict", "model.pkl", "in/a*.csv", "-o", "in/out.csv")
    Path("in/sub/deep").mkdir(parents=True)
    Path("link").symlink_to("in")
    for output in ("in/b.csv", "in/sub/deep/b.csv", "link/sub/b.csv"):
        assert "would join" in run("predict", "model.pkl", "in/**/[ab].csv", "-o", output, code=2).err
    Path("in/out.csv").unlink()
    assert "would join" in run("report", "model.pkl", "in/a*", "-o", "in/a.html", code=2).err
    assert "would join" in run("train", "config.yaml", "--set", "data.path=in/a*", "-o", "in/a.pkl", code=2).err


def test_no_output_replaces_what_the_model_was_trained_from(folder, monkeypatch):
    line(30).to_csv("held.csv", index=False)
    train(line(), "LADRegression", validation={"path": "held.csv"})
    line(20).to_csv("new.csv", index=False)
    Path("far/away").mkdir(parents=True)
    Path("far/away/moved.pkl").write_bytes(Path("model.pkl").read_bytes())
    assert "trained from" in run("predict", "far/away/moved.pkl", "new.csv", "-o", "data.csv", code=2).err

    line(40).to_csv("data.csv", index=False)
    Path("page.html").symlink_to("config.yaml")
    monkeypatch.chdir("far")
    for command, output in (("predict", "data.csv"), ("predict", "held.csv"), ("report", "page.html")):
        before = (folder / output).read_bytes()
        assert "trained from" in run(command, "../model.pkl", "../new.csv", "-o", f"../{output}", code=2).err
        assert (folder / output).read_bytes() == before
    for _ in range(2):
        run("predict", "../model.pkl", "../new.csv", "-o", "data.csv")


def test_a_training_folder_from_set_is_protected_too():
    train(line(), "LADRegression")
    for name in ("in", "configs"):
        Path(name).mkdir()
    line().to_csv("in/a.csv", index=False)
    run("train", Path("config.yaml").rename("configs/c.yaml"), "--set", "data.path=in", "-o", "set.pkl")
    run("predict", "set.pkl", "data.csv", "-o", "in/scores.csv", code=2)


def test_no_output_joins_the_training_folder():
    Path("in").mkdir()
    line().to_csv("in/a.csv", index=False)
    train(line(20), "LADRegression", data={"path": "in"})
    for output in ("in/a.csv", "in/scores.parquet"):
        run("predict", "model.pkl", "data.csv", "-o", output, code=2)


@pytest.mark.parametrize(("command", "output"), [("predict", "out.csv"), ("report", "out.html")])
def test_a_warning_that_cannot_be_printed_changes_nothing(command, output):
    train(line(), "LADRegression")
    Path("new.csv").write_text("x,y\n1,2\n,\n2,4\n3,5\n")
    Path(output).write_text("old")
    with open("/dev/full", "w") as full:
        assert start(command, "model.pkl", "new.csv", "-o", output, stderr=full).wait() == 1
    assert (Path(output).read_text(), drafts()) == ("old", [])


def test_a_closed_pipe_for_warnings_stops_nothing():
    train(line(), "LADRegression")
    Path("new.csv").write_text("x,y\n1,2\n,\n2,4\n")
    process = start("predict", "model.pkl", "new.csv", "-o", "out.csv")
    process.stderr.close()
    assert (process.wait(), len(Path("out.csv").read_text().split())) == (0, 3)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_replaced_file_keeps_its_owner_and_its_folder_is_synced(folder, monkeypatch):
    train(line(), "LADRegression")
    os.chown("model.pkl", 1234, 5678)
    Path("model.pkl").chmod(0o640)
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    run("train", "config.yaml")
    found = Path("model.pkl").stat()
    assert (found.st_uid, found.st_gid, found.st_mode & 0o777) == (1234, 5678, 0o640)
    assert synced == [found.st_ino, folder.stat().st_ino]
