"""The cache of the compiled Groovy library."""

import os
import sys

import pytest

from support import trephine
from trephine.qupath import compiled
from trephine.qupath.jvm import java

pytestmark = pytest.mark.usefixtures("qupath")


def answer_in(jar):
    with java("java.net.URLClassLoader")([java("java.io.File")(str(jar)).toURI().toURL()]) as loader:
        return loader.loadClass("some.Answer").getField("VALUE").get(None)


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A library of one file, with an empty cache."""
    java("java.lang.String")  # Java starts with the real library.
    source = tmp_path / "Answer.groovy"
    source.write_text("package some; class Answer { public static int VALUE = 1 }")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(compiled, "library_sources", lambda: [source])
    return source


def test_a_jar_is_kept_until_its_source_changes_or_it_is_damaged(source):
    assert answer_in(compiled.library_jar(java)) == 1
    source.write_text(source.read_text().replace("1", "2"))
    jar = compiled.library_jar(java)
    assert answer_in(jar) == 2
    os.utime(jar, (0, 0))
    assert compiled.library_jar(java).stat().st_mtime == 0
    whole = jar.read_bytes()
    for damaged in whole[:100], whole[:100] + bytes(100) + whole[200:]:
        jar.write_bytes(damaged)
        assert answer_in(compiled.library_jar(java)) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_cache_that_others_can_write_to_is_not_used(source):
    folder = compiled.library_jar(java).parent
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o770)
    assert compiled.library_jar(java) is None


def test_commands_work_where_no_cache_can_be_kept(project):
    trephine("qupath", "run", project, "export", env=os.environ | {"XDG_CACHE_HOME": str(project)})
    assert len(list(project.parent.glob("trephine-export/*/*"))) == 3
