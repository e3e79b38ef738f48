import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys

import cv2
import pytest

from support.commands import as_json, in_background, vendsight
from support.fleet import free_port, wait_until
from support.paths import ROOT, SHARED
from support.shelves import CHILLI, WAFO, noisy, shelf
from vendsight.core.images import write_jpeg
from vendsight.protos.v1.device_pb2 import UploadVisitRequest
from vendsight.trainer.datasets.reader import read_dataset


def without(*modules):
    """`vendsight`, in an interpreter that lacks these modules."""
    hide = f"import sys; sys.modules.update(dict.fromkeys({modules})); from vendsight.cli.main import main; main()"
    return lambda *arguments: subprocess.run(
        [sys.executable, "-c", hide, *map(str, arguments)], capture_output=True, text=True
    )


def test_detect_needs_no_torch_reads_video_and_overwrites_nothing(drawn, tmp_path):
    write_jpeg(tmp_path / "قفسه 1.JPG", shelf(CHILLI, WAFO))
    write_jpeg(tmp_path / "قفسه 1.jpg", shelf(CHILLI))
    video = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, (640, 416))
    for number in range(12):
        video.write(noisy(shelf(CHILLI, WAFO) if number < 7 else shelf(None, WAFO)))
    video.release()
    kept = (tmp_path / "قفسه 1.jpg").read_bytes()
    done = without("torch", "sqlalchemy")(
        "detect", drawn.bundle, tmp_path / "قفسه 1.JPG", tmp_path / "a.avi", "--json", "-o", tmp_path
    )
    assert [len(json.loads(line)["detections"]) for line in done.stdout.splitlines()] == [2] * 8 + [1] * 5, done.stderr
    assert (tmp_path / "قفسه 1.jpg").read_bytes() == kept and len(list(tmp_path.glob("*.jpg"))) == 14


def test_help_loads_nothing_heavy_and_a_missing_extra_names_its_install_line():
    bare = without("torch", "sqlalchemy", "alembic", "apscheduler", "numpy", "grpc")
    assert "simulate" in bare("--help").stdout
    done = without("torch")("arch", "yolo11-n")
    assert done.returncode == 1 and "pip install 'vendsight[trainer]'" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["detect", "model.pt", "a.jpg"], "vendsight export"),
        (["data", "check", "nowhere"], "does not exist"),
        (["fleet", "list"], "`vendsight server` writes it"),
        (["edge", "enroll", "abc"], "not a Vendsight token"),
        (["edge", "run"], "give --source"),
        (["edge", "stock"], "no agent answers"),
        (["server", "--listen", "7443"], "HOST:PORT"),
        (["server", "--listen", "127.0.0.1:0", "--console", "0.0.0.0:0"], "beyond loopback"),
        (["restore", "/dev/null"], "not a whole Vendsight backup"),
    ],
)
def test_mistakes_end_in_a_plain_message(arguments, cause, short_path, monkeypatch):
    monkeypatch.setenv("VENDSIGHT_HOME", str(short_path))
    assert cause in vendsight(*arguments, status=1).stderr


def test_the_report_is_one_page_on_which_names_stay_text(drawn, tmp_path):
    data = shutil.copytree(drawn.field.parent, tmp_path / "data") / "data.yaml"
    data.write_text(data.read_text().replace("Pop salt", "<script>x</script>"))
    result = as_json("eval", drawn.bundle, data, "--report", tmp_path / "report.html", "--baskets")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;x" in page and "<script" not in page and not re.search(r'(src|href)="(?!data:)', page)
    occluded = [row["map50_95"] for row in result["robustness"] if row["condition"] == "occlusion"]
    assert len(occluded) == 4 and occluded[0] > occluded[3] and result["baskets"]["visits"] == 47
    assert result["classes"][-1] | {"boxes": 0} == {**result["classes"][-1], "boxes": 0, "recall": 0, "weak": True}


def test_grad_cam_falls_on_the_products(drawn, tmp_path):
    result = as_json("explain", drawn.bundle, drawn.data, "--limit", 2, "-o", tmp_path)
    assert result["cam_in_box"] > 1.5 * result["box_area"] and len(list(tmp_path.iterdir())) == 2


def test_bench_checks_every_back_end_and_a_swap(drawn, variants):
    rows = as_json("bench", drawn.bundle, "--swap", variants["twin"], "--seconds", 0.05)
    assert all(row["parity"] and row["fps"] for row in rows) and sum(row["chosen"] for row in rows) == 1
    assert next(row["swap"] for row in rows if row["backend"] == "cpu")


def test_the_first_fleet_guide_works_as_written(drawn, short_path, monkeypatch):
    """Its shell blocks, with this test's files under the names that it uses."""
    monkeypatch.chdir(short_path)
    monkeypatch.setenv("VENDSIGHT_HOME", str(short_path / "home"))
    monkeypatch.setenv("VENDSIGHT_SERVER_LISTEN", f"127.0.0.1:{free_port()}")
    monkeypatch.setenv("VENDSIGHT_SERVER_CONSOLE__LISTEN", "127.0.0.1:0")
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin", prepend=":")
    for name, target in (
        ("model", drawn.bundle),
        ("dataset", drawn.data.parent),
        ("frames", drawn.field.parent / "images" / "val"),
    ):
        (short_path / name).symlink_to(target)
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "first-fleet.md").read_text(), re.DOTALL)
    assert blocks[1].split()[:2] == ["vendsight", "server"]
    with in_background("server"):
        wait_until((short_path / "home" / "trainer.json").exists)
        done = subprocess.run(["bash", "-ec", "".join(blocks[2:])], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert as_json("fleet", "list")[0]["version"] == 1 and as_json("samples", "list")[0]["checked_box"]
        for kind in ("yolo", "coco"):
            vendsight("samples", "export", "-o", kind, "--format", kind)
            assert (
                sum(len(e.load().xyxy) for split in read_dataset(short_path / kind).splits.values() for e in split) == 1
            )
        for listing in (
            "models list",
            "models rollouts",
            "rounds list",
            "products list",
            "access audit",
            "fleet stock",
        ):
            assert vendsight(*listing.split()).stdout
        vendsight("backup", "fleet.zip")


def test_visits_are_corrected_and_exported_with_formulas_as_text(site):
    basket = {"visit_id": "=cmd()", "kind": 1, "marks": [{"doubt": 1}]}
    site.device().UploadVisit(UploadVisitRequest(id="a", basket=basket))
    home = ("--home", site.settings.home)
    vendsight("products", "update", WAFO, "--sku", "W=1", *home)
    vendsight("visits", "correct", 1, "--taken", "W=1=2", *home)
    (row,) = csv.DictReader(io.StringIO(vendsight("visits", "export", *home).stdout))
    assert (row["visit_id"], row["name"], row["taken"], row["charge"]) == ("'=cmd()", WAFO, "2", "True")
    vendsight("access", "issue", "billing", "till", "-o", site.folder / "till", *home)
    assert json.loads(vendsight("visits", "feed", "--home", site.folder / "till").stdout)["visit"]["revision"] == 1


def test_the_lab_checkpoint_scores_as_it_should(lab, snacks):
    in_lab, in_field = (as_json("eval", lab, snacks / place / "data.yaml") for place in ("lab", "field"))
    assert (in_lab["map50_95"], in_field["map50_95"]) == pytest.approx((0.958, 0.354), abs=0.01)


@pytest.mark.slow
def test_gating_changes_no_count_on_a_real_video(lab):
    runs = [vendsight("detect", lab, SHARED / "bottles.mp4", flag, "--json").stdout for flag in ("--gate", "--no-gate")]
    gated, plain = ([len(json.loads(line)["detections"]) for line in run.splitlines()] for run in runs)
    assert len(gated) == len(plain) > 1000 and sum(a != b for a, b in zip(gated, plain, strict=True)) < 0.05 * len(
        plain
    )


def test_usage_reports_are_off_before_any_module_imports_onnx_runtime():
    sources = [path for role in ("core", "edge", "server", "trainer", "cli") for path in (ROOT / role).rglob("*.py")]
    importers = [
        path for path in sources if re.search(r"^\s*(import|from) onnxruntime", path.read_text(), re.MULTILINE)
    ]
    stop = "lambda _, args: args[:1] == ('onnxruntime',) and sys.exit(os.getenv('ORT_DISABLE_TELEMETRY'))"
    clean = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert importers
    for path in importers:
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts[1:])
        program = f"import os, sys; sys.addaudithook({stop}); import {module}"
        assert subprocess.run([sys.executable, "-c", program], env=clean, capture_output=True).stderr == b"1\n", module
