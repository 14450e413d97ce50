"""New files that took the same number in a sequence are flagged in the review."""

import pytest


@pytest.mark.parametrize(
    ("first", "second", "flagged"),
    [
        ("touch m/0002_a.py", "touch m/0002_b.py", True),
        ("touch m/V1_2__a.sql", "touch m/V1_2__b.sql", True),
        ("mkdir m/02_a; touch m/02_a/up.sql", "mkdir m/02_b; touch m/02_b/up.sql", True),
        ("touch m/V1_2__a.sql", "touch m/V1_3__b.sql", False),
        ("touch m/0002_a.py", "touch 0002_b.py", False),
        ("touch m/0002_a.up.sql m/0002_a.down.sql", "touch m/0003_b.up.sql", False),
        ("touch m/2024-05-01-a.md", "touch m/2024-06-01-b.md", False),
        ("echo a > m/0002_a.py", "mv m/0002_a.py m/0003_a.py; touch m/0002_b.py", False),
    ],
)
def test_one_number_taken_twice_in_a_folder_is_flagged(cli, repo, first, second, flagged):
    repo.commit({"m/0001_start.py": "start"})
    ran = cli.run({"a": first, "b": {"command": second, "needs": ["a"]}})
    assert ran.statuses == {"a": "merged", "b": "merged"}
    kinds = [one["kind"] for one in cli("review", "--json").json["attention"]]
    assert kinds.count("sequence") == flagged
