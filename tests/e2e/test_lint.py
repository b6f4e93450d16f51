"""scripts/tidy.py skips much to save time. These faults show that it skips none of our code."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "scripts"))
import tidy  # noqa: E402

# Each comment names the check that must report its line.
FAULTS = {
    "lib/faults.h": """
        #include <functional>
        #include <vector>
        #define TWICE(x) (x * 2)  // bugprone-macro-parentheses
        struct Meters { Meters(int); };  // google-explicit-constructor
        template <typename T> bool None(const std::vector<T>& all) {
          return all.size() == 0;  // readability-container-size-empty
        }
        template <> struct std::hash<Meters> { int* seed = 0; };  // modernize-use-nullptr
    """,
    "lib/faults.cc": """
        #include <map>
        #include <string>
        #include "faults.h"
        using std::multimap;  // misc-unused-using-decls
        namespace {
        auto Size(std::string text) { return text.size(); }  // performance-unnecessary-value-param
        }
        bool Use() { return None(std::vector<int>()) && Size("") > 0; }
    """,
    "tests/faults_test.cc": """
        #include "support/test.h"
        TEST_CASE("faults") {
          std::string first = "a";
          SECTION("moved") {
            const std::string second = std::move(first);
            CHECK(first == second);  // bugprone-use-after-move
          }
        }
    """,
}


@pytest.fixture
def lint(tmp_path, monkeypatch, capsys):
    """Lints a file under tmp_path, and gives whether it passed and what was printed."""
    program = shutil.which("clang-tidy")
    if not program or not (Path(program).resolve().parents[1] / "include/clang-tidy").is_dir():
        pytest.skip("needs clang-tidy and its headers: run ./dev setup")
    shutil.copy(ROOT / ".clang-tidy", tmp_path)
    for name, text in FAULTS.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    command = f"g++ -std=c++20 -I{ROOT}/tests -o unused"
    entries = [
        {"directory": str(tmp_path), "file": str(source), "command": command}
        for source in tmp_path.rglob("*.cc")
    ]
    (tmp_path / "compile_commands.json").write_text(json.dumps(entries))
    monkeypatch.setattr(tidy, "ROOT", tmp_path)
    monkeypatch.setattr(tidy, "PASSED", tmp_path / "passed")
    tool = tidy.Tidy(tmp_path)
    return lambda name: (tool.passes(tmp_path / name), capsys.readouterr().out)


def test_faults_are_found_in_sources_headers_and_tests(lint, tmp_path):
    found = set()
    for source in ("lib/faults.cc", "tests/faults_test.cc"):
        passed, output = lint(source)
        assert not passed
        found |= set(
            re.findall(rf"^{tmp_path}/(\S+?):(\d+):\d+: error: .*\[([a-z-]+)", output, re.M)
        )
    assert found == {
        (name, str(number), line.split("// ")[1])
        for name, text in FAULTS.items()
        for number, line in enumerate(text.split("\n"), start=1)
        if "// " in line
    }


def test_a_file_that_passed_is_checked_again_when_its_header_changes(lint, tmp_path):
    (tmp_path / "lib/faults.cc").write_text('#include "faults.h"')
    (tmp_path / "lib/faults.h").write_text("int* none = nullptr;")
    assert lint("lib/faults.cc") == (True, "lib/faults.cc passed\n")
    assert lint("lib/faults.cc") == (True, "")
    (tmp_path / "lib/faults.h").write_text("int* none = 0;")
    for _ in range(2):
        passed, output = lint("lib/faults.cc")
        assert not passed
        assert "modernize-use-nullptr" in output
