from polynas.he import memory
from tests.helpers import write


def test_the_limit_of_a_group_further_up_counts(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    for group, limit in (("job", "1000"), ("job/step", "max"), ("other", "10")):
        write(f"{group}/memory.max", limit)
        write(f"{group}/memory.current", "700")
        write(f"{group}/memory.stat", "anon 200\ninactive_file 500\n")
    assert list(memory._rooms_in_groups(write("cgroup", "0::/job/step\n"))) == [800]
