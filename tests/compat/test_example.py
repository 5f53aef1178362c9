import subprocess

from driver import ROOT


def test_the_example_backend_is_as_it_was_written_for_the_release():
    """It shows that the contract still holds only while nobody edits it to fit. Mend the contract instead."""
    subprocess.run(["sha256sum", "--check", "--quiet", ROOT / "tests/compat/example.sha256"], cwd=ROOT, check=True)
