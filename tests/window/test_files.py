"""Files that enter and leave the window. The runs are stored ones, so nothing here needs torch."""

import json
import platform
import zipfile
from pathlib import Path

import numpy as np
import pytest
from window import driver

STORED = driver.ROOT / "tests/fixtures/formats/1"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files") / "my project"
    folder.mkdir()
    (folder / "train.py").write_text("import torch\n\nx = torch.ones(1).cuda()\n")
    (folder / "portproof.toml").write_text('version = 1\ncommand = ["python", "train.py"]\n')
    return folder


@pytest.fixture(scope="module")
def window(screen, project):
    with driver.launch(project.parent / "data", screen, project) as opened:
        opened.see("my project", "nav")
        opened.drop(STORED / "baseline.portproof")
        opened.see("Imported, and now the baseline.")
        yield opened


def test_a_run_says_what_it_gives_away_and_is_saved_without_samples(window, project):
    window.go("Runs")
    window.click("Baseline", "tbody button")
    window.see("holds samples of the data", "dialog")
    window.click("Leave out samples")
    window.see("holds no tensors", "dialog")
    window.click("Save as a file…")
    window.answer_dialog("Save the run", project / "shared.portproof")
    window.see("shared.portproof", "dialog [role=alert]")
    assert window.accessibility_faults() == []
    window.click("Cancel")

    def tensor_files(path):
        with zipfile.ZipFile(path) as archive:
            return [name for name in archive.namelist() if name.endswith(".safetensors")]

    assert tensor_files(STORED / "baseline.portproof") and not tensor_files(project / "shared.portproof")


def test_the_bin_is_emptied_for_good(window, project):
    runs = project.parent / "data/runs"
    before = set(runs.iterdir())
    window.drop(STORED / "candidate.portproof")
    window.see("Candidate", "tbody")
    (added,) = set(runs.iterdir()) - before
    window.click("Delete Candidate")
    window.click("The bin: 1 run")
    assert added.exists()
    window.click("Empty the bin…")
    window.click("Delete for good")
    driver.wait(lambda: "The bin" not in window.text("main"), "an empty bin")
    assert set(runs.iterdir()) == before


def test_the_scan_is_saved_as_sarif(window, project):
    window.go("Scan")
    window.click("Save as SARIF")
    window.answer_dialog("Save the findings", project / "found.sarif")
    window.see("Saved found.sarif")
    (result,) = json.loads((project / "found.sarif").read_text())["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["region"]["startLine"] == 3


def test_one_script_is_scanned_by_itself(window, project):
    (project / "serve.py").write_text("import flash_attn\n")
    window.go("Runs")
    window.go("Scan")
    window.see("serve.py:1", "main")
    window.click("Scan one script…")
    window.answer_dialog("script or notebook", project / "train.py")
    window.see("Only train.py and what it imports.")
    window.settle()
    assert "train.py:3" in window.text("main") and "serve.py" not in window.text("main")


def test_the_line_that_decides_on_cuda_opens_to_its_code(window, project):
    (project / "wide.py").write_text(
        "import torch\nfit()\nif size > 8:\n    import flash_attn  # <b>fast</b>\n"
    )
    window.go("Runs")
    window.go("Scan")
    window.see("Lines that decide whether a run needs CUDA", "main")
    window.see("Can move with some settings", "main")
    assert "fit()" not in window.text("main")
    window.click("if size > 8:")
    window.see("fit()", "main")
    (project / "wide.py").unlink()


def test_a_guarded_move_is_shown_and_patched_after_review(window, project):
    script = project / "guarded.py"
    code = "import torch\nif torch.cuda.is_available():\n    net.cuda()\nfit()\n"
    script.write_text(code)
    window.go("Runs")
    window.go("Scan")
    window.see("Skips the GPU", "main")
    window.click("Preview the patch…")
    window.click("findings left for you")
    window.see("guarded.py:3", "dialog")
    window.click("Include the changes that need review")
    window.see("if portproof_device.is_available():", "dialog")
    window.click("Apply the patch")
    window.see("Patched 3 files.")
    assert "net.to(portproof_device.pick())" in script.read_text()
    window.click("Undo", ".toast:last-child button")
    window.see("Restored 2 files.")
    assert script.read_text() == code
    script.unlink()


def test_a_colleagues_inventory_is_labelled_and_recreated_in_a_chosen_folder(window, project):
    with zipfile.ZipFile(project / "torch-99.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("torch-99.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: torch\nVersion: 99.0\n")
        wheel.writestr("torch-99.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("torch-99.0.dist-info/RECORD", "")
    settings = Path(window.environment["XDG_CONFIG_HOME"], "uv/uv.toml")
    settings.parent.mkdir(parents=True)
    settings.write_text(f'offline = true\nfind-links = ["{project.as_uri()}"]\n')
    lock = f'lock_format = 1\n[python]\nversion = "{platform.python_version()}"\n[packages]\ntorch = "99.0"\n'

    window.go("Machines")
    window.click("Import a colleague's…")
    window.click("Pasted")
    window.fill("Text", "nothing of the kind")
    window.fill("Label", "<b>集群</b>")
    window.click("Import")
    window.see("The text", "dialog [role=alert]")
    window.fill("Text", lock)
    window.click("Import")
    window.see("<b>集群</b>", "main li h2")

    window.click("Propose an environment…")
    window.fill("Create it in", "new env")
    window.click("Download and create it")
    window.see("new env/bin/python was created, but cannot import torch")
    window.click("Dismiss", ".fail button")
    assert list(project.glob("new env/lib/*/site-packages/torch-99.0.dist-info"))


def test_plain_files_are_compared_under_a_typed_tolerance(window, project):
    values = np.linspace(1, 2, 50, dtype=np.float32)
    np.savez(project / "a.npz", **{"<b>层</b>": values})
    np.savez(project / "b.npz", **{"<b>层</b>": values * np.float32(1.001)})
    for tolerance, verdict in [("", "Diverged"), ("0,01", "Equivalent")]:
        window.go("Comparisons")
        window.click("Compare two files…")
        window.fill("Baseline", str(project / "a.npz"))
        window.fill("Candidate", str(project / "b.npz"))
        window.click("Options for tensor files")
        window.fill("Error to allow", tolerance)
        window.click("Compare")
        window.see(verdict, ".outcome h2")
    window.click("Tensors")
    window.see("<b>层</b>", "[role=tree]")
    window.see("[49]", ".inspector")
