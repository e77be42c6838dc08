import pytest

from pytest_armeval.config.load import load


@pytest.fixture
def loaded(tmp_path):
    """Loads flags over the text of an armeval.toml and of a subject file in a subfolder."""

    def run(config=None, subject_file=None, paths=(), **flags):
        if config is not None:
            (tmp_path / "armeval.toml").write_text(config)
        if subject_file is not None:
            (tmp_path / "sub").mkdir(exist_ok=True)
            (tmp_path / "sub/s.toml").write_text(subject_file)
            flags["subject"] = "sub/s.toml"
        return load(flags, paths=paths, cwd=tmp_path, rootdir=tmp_path / "rootdir")

    return run
