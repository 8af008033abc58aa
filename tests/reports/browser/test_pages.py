"""Every page of every kind of board, at both widths."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

REPORTS = ["mixed_report", "joint_report", "unlabelled_report"]

# Click twice on each heading of numbers, and return the column's values after each click.
SORT_SCRIPT = """[...document.querySelectorAll("th.number")].map((heading) => [1, 2].map(() => {
  (heading.querySelector("button") ?? heading).click();
  const cells = [...heading.closest("table").tBodies[0].rows].map((row) => row.cells[heading.cellIndex].textContent);
  return cells.filter((text) => /^\\s*[+-]?\\d+\\.\\d+\\s*$/.test(text)).map(Number);
}))"""


@dataclass(frozen=True)
class Visit:
    overflow_pixels: int
    links: list[str]
    broken_images: list[str]
    sorted_columns: list[list[list[float]]]
    is_injected: bool
    errors: list[str]
    requests: list[str]


@pytest.fixture(scope="module", params=REPORTS)
def report(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module", params=["desktop", "phone"])
def visits(request, browser, report):
    visit_by_name = {}
    for path in sorted(report.directory.rglob("*.html")):
        width = browser.open_page(path, request.param)
        browser.evaluate("document.querySelectorAll('details').forEach((details) => (details.open = true))")
        visit_by_name[path.name] = Visit(
            overflow_pixels=browser.evaluate("document.documentElement.scrollWidth") - width,
            links=browser.evaluate("[...document.links].map((link) => link.href)"),
            broken_images=browser.evaluate("[...document.images].filter((i) => !i.naturalWidth).map((i) => i.src)"),
            sorted_columns=browser.evaluate(SORT_SCRIPT),
            is_injected=browser.evaluate("'isInjected' in window"),
            errors=browser.read_errors(),
            requests=browser.read_requests(),
        )
    assert len(visit_by_name) >= 2
    return visit_by_name


def is_file_of_report(url, report):
    path = Path(unquote(urlsplit(url).path))
    return url.startswith("file:") and path.is_relative_to(report.directory) and path.is_file()


def test_pages_log_no_error(visits):
    assert [error for visit in visits.values() for error in visit.errors] == []


def test_pages_do_not_overflow_horizontally(visits):
    assert [name for name, visit in visits.items() if visit.overflow_pixels > 0] == []


def test_pages_link_only_to_files_of_the_report(visits, report):
    links = [link for visit in visits.values() for link in visit.links]
    assert any(link.endswith("/results.csv") for link in links)
    assert [link for link in links if not is_file_of_report(link, report)] == []


def test_pages_load_every_image(visits):
    assert [source for visit in visits.values() for source in visit.broken_images] == []


def test_pages_request_only_files_of_the_report(visits, report):
    urls = [url for visit in visits.values() for url in visit.requests if not url.startswith("data:")]
    assert any(url.endswith("bokeh.min.js") for url in urls)
    assert [url for url in urls if not is_file_of_report(url, report)] == []


def test_pages_run_no_markup_from_a_name(visits):
    assert [name for name, visit in visits.items() if visit.is_injected] == []


def test_index_tables_sort_in_both_directions(visits):
    columns = [orders for orders in visits["index.html"].sorted_columns if len(set(orders[0])) > 1]
    assert columns
    for first_order, second_order in columns:
        assert first_order in (sorted(first_order), sorted(first_order, reverse=True))
        assert second_order == first_order[::-1]


def test_mixed_report_has_each_kind_of_board(mixed_report):
    results = mixed_report.run.results
    assert set(results["track"]) == {"unsupervised", "semi-supervised"}
    assert "failed" in set(results["status"])
    assert list(mixed_report.directory.glob("figures/sweep-*.png"))
    assert (mixed_report.directory / "claims.html").is_file()
