import pytest
from command_line import train
from samples import line

from linfit.training import memory

V1, V2 = "memory.limit_in_bytes", "memory.max"
NO_V1_LIMIT = 9223372036854771712


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {V2: 1000}),
        ("0::/jobs/night", {"jobs/night/" + V2: 1000, "jobs/" + V2: "max"}),
        ("0::/jobs/night", {"jobs/night/" + V2: "max", "jobs/" + V2: 1000}),
        ("0::/jobs", {"jobs/" + V2: 10**9 + 1000, "jobs/memory.stat": f"file 5\nanon {10**9}"}),
        ("3:cpu:/\n2:memory:/jobs", {"memory/jobs/" + V1: 1000, "memory/" + V1: NO_V1_LIMIT}),
        ("2:cpuset,memory:/docker/abc", {"memory/" + V1: 1000}),
    ],
)
def test_a_control_groups_limit_is_seen(folder, monkeypatch, membership, files):
    monkeypatch.setattr(memory, "PROC", folder)
    monkeypatch.setattr(memory, "CGROUPS", folder)
    (folder / "self").mkdir()
    (folder / "self" / "cgroup").write_text(membership)
    train(line(500), "LADRegression")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{content}\n")
    assert memory.available_bytes() == 1000
    assert "GB is available" in train(line(500), "LADRegression", code=1).err
