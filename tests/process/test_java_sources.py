"""Finding a class's source."""

import zipfile

import pytest

from dbgplugin.process.java_sources import JavaSources, with_archives


def find(places, package, name, problems=None):
    found = JavaSources().find(with_archives(map(str, places)), package, name, [] if problems is None else problems)
    return found and str(found)


@pytest.mark.parametrize("path", ["com/shop", "src/main/java/com/shop", "src/main/kotlin/shop", ""])
def test_usual_layouts_and_never_another_packages_file(path, tmp_path):
    (tmp_path / path).mkdir(parents=True, exist_ok=True)
    (tmp_path / path / "Cart.java").write_text("\ufeffpackage com.shop;\r", encoding="utf-8")
    assert find([tmp_path], "com.shop", "Cart.java") == str(tmp_path / path / "Cart.java")
    assert find([tmp_path], "org.shop", "Cart.java") is None
    assert find([tmp_path / path], "", "Cart.java") is None


def test_names_from_the_target_lead_nowhere_else(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("Out.java", "in/notes.txt"):
        (tmp_path / name).touch()
    for package, name in (
        ("", "../Out.java"),
        ("", str(tmp_path / "Out.java")),
        ("", "notes.txt"),
        (f"{tmp_path}", "Out.java"),
    ):
        assert find([tmp_path / "in"], package, name) is None


def test_a_damaged_archive_is_named_and_the_search_goes_on(tmp_path):
    (tmp_path / "a-sources.jar").write_text("not a jar")
    with zipfile.ZipFile(tmp_path / "b-sources.jar", "w") as jar:
        jar.writestr("module/p/A.java", "")
    problems = []
    assert find([tmp_path], "p", "A.java", problems) == f"{tmp_path}/b-sources.jar!/module/p/A.java"
    assert len(problems) == 1 and "a-sources.jar" in problems[0]
