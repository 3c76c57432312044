from pathlib import Path

from helpers import QUICK, yolo_folder


def test_users_names_stay_text_and_the_page_needs_nothing_else(cli, tmp_path):
    root = yolo_folder(tmp_path / "<i>", names="['<script>alert(1)</script>', 锈病]")
    cli("fit", "-c", "mae_yolo", *QUICK, "--data.root", root, "--out=run")
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert "<script>" not in page and "<i>" not in page
    assert "&lt;script&gt;" in page and "锈病" in page
    assert page.count("Truth: 2") == page.count("Predicted:") == 3
    assert "data:image/svg+xml" in page and "http:" not in page and "https:" not in page
