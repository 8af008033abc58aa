"""The viewer, driven by mouse and touch events, and judged by screenshots against the store."""

import io

import numpy as np
import PIL.Image
import pytest
from scipy.ndimage import gaussian_filter
from scipy.stats import spearmanr
from selenium.webdriver.support.select import Select

BOTH_VIEWPORTS = pytest.mark.parametrize("viewport", ["desktop", "phone"])
PLOT_BORDER = 2  # pixels that are not compared


class Viewer:
    """A sample's page, scrolled to the viewer. Points are (x, y) in the pixels of a plot."""

    def __init__(self, browser, report, viewport="desktop"):
        self.browser = browser
        self.report = report
        self.is_touch = viewport == "phone"
        self.spots = report.run.read_spots(report.run.results["sample"][0])
        browser.open_page(report.sample_page, viewport)
        browser.evaluate("document.querySelector('#viewer').scrollIntoView()")

    def find_element(self, selector, index=0):
        return self.browser.driver.find_elements("css selector", f"#viewer {selector}")[index]

    def choose_option(self, menu_name, pane_index, text):
        Select(self.find_element(f"[name={menu_name}]", pane_index)).select_by_visible_text(text)

    def get_box(self, pane_index):
        return self.browser.evaluate("arguments[0].getBoundingClientRect()", self.find_element(".plot", pane_index))

    def capture_plots(self):
        """Return the RGB values of both plots, once Bokeh has painted."""
        self.browser.driver.execute_async_script(
            "Promise.all([...Bokeh.index].map((view) => view.ready)).then("
            "() => requestAnimationFrame(() => requestAnimationFrame(arguments[0])))"
        )
        image = PIL.Image.open(io.BytesIO(self.browser.driver.get_screenshot_as_png())).convert("RGB")
        boxes = map(self.get_box, (0, 1))
        return [
            np.asarray(image.crop([box[side] for side in ("left", "top", "right", "bottom")]), int) for box in boxes
        ]

    def locate_spots(self, pixels):
        """Return the point of each spot, from the extent of the colours in an unzoomed plot of one section."""
        rows, columns = np.nonzero(np.ptp(pixels[PLOT_BORDER:-PLOT_BORDER, PLOT_BORDER:-PLOT_BORDER], axis=2) > 20)
        corners = np.array([[columns.min(), rows.min()], [columns.max() + 1, rows.max() + 1]]) + PLOT_BORDER
        positions = self.spots[["x", "y"]].to_numpy()
        extent = np.ptp(positions, axis=0)
        radius = 0.5 * np.sqrt(extent.prod() / len(positions))
        return corners[0] + (positions - positions.min(axis=0) + radius) / (extent + 2 * radius) * np.ptp(corners, 0)

    def send_gesture(self, *paths):
        """Move a finger along each path of points in the first plot. With a mouse, drag along the only path."""
        box = self.get_box(0)
        steps = [[{"x": box["left"] + x, "y": box["top"] + y} for x, y in step] for step in zip(*paths, strict=True)]
        send_command = self.browser.driver.execute_cdp_cmd
        if self.is_touch:
            for index, points in enumerate([*steps, []]):
                event_type = "touchStart" if index == 0 else "touchMove" if points else "touchEnd"
                touch_points = [point | {"id": finger} for finger, point in enumerate(points)]
                send_command("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touch_points})
            return
        event_types = ["mousePressed", *["mouseMoved"] * (len(steps) - 1), "mouseReleased"]
        for event_type, (point,) in zip(event_types, [*steps, steps[-1]], strict=True):
            send_command("Input.dispatchMouseEvent", {"type": event_type, "button": "left", **point})

    def send_mouse_event(self, point, **fields):
        box = self.get_box(0)
        event = {"x": box["left"] + point[0], "y": box["top"] + point[1], **fields}
        self.browser.driver.execute_cdp_cmd("Input.dispatchMouseEvent", event)

    def read_names_at(self, point):
        """Tap or hover, and return the names in the readout."""
        if self.is_touch:
            self.send_gesture([point])
        else:
            self.send_mouse_event(point, type="mouseMoved")
        return self.browser.evaluate("[...document.querySelectorAll('#viewer output b')].map((b) => b.textContent)")

    def read_legend(self, pane_index):
        """Return the RGB colour of each name."""
        script = """[...arguments[0].children].map((item) =>
            [item.textContent, item.firstChild.style.backgroundColor.match(/\\d+/g).map(Number)])"""
        return dict(self.browser.evaluate(script, self.find_element(".legend", pane_index)))

    def read_seed(self):
        """Return the seed that the second pane names."""
        return int(self.find_element(".key .note", 1).text.partition("seed ")[2][0])

    def read_shown_domains(self, entry, k, track="unsupervised"):
        """Return the stored domains of the second pane's seed."""
        rows = self.report.run.results.query("clustering == 'native'")
        row_mask = rows[["entry", "k_requested", "track", "seed"]].eq([entry, k, track, self.read_seed()]).all(axis=1)
        return self.report.run.read_domains(rows.loc[row_mask, "result_id"].item())


def get_colours_at(pixels, points):
    return pixels[points[:, 1].astype(int), points[:, 0].astype(int)]


def compute_tissue_mask(pixels):
    return np.ptp(pixels, axis=2) > 20


def compute_overlap(first_mask, second_mask):
    return (first_mask & second_mask).sum() / (first_mask | second_mask).sum()


@pytest.fixture
def viewer(browser, mixed_report):
    return Viewer(browser, mixed_report)


def test_annotation_is_drawn_in_the_colours_of_its_legend(viewer):
    pixels, _ = viewer.capture_plots()
    legend = viewer.read_legend(0)
    expected = [legend[label] for label in viewer.spots["label"]]
    assert get_colours_at(pixels, viewer.locate_spots(pixels)).tolist() == expected


@pytest.mark.parametrize(("entry", "k"), [("kmeans", 5), ("smooth-pca", 3)])
def test_menus_show_any_method_and_k(browser, unlabelled_report, entry, k):
    viewer = Viewer(browser, unlabelled_report)
    viewer.choose_option("method", 1, entry)
    viewer.choose_option("variant", 1, f"K = {k}")
    _, pixels = viewer.capture_plots()
    legend = viewer.read_legend(1)
    expected = [legend[str(domain)] for domain in viewer.read_shown_domains(entry, k)]
    assert get_colours_at(pixels, viewer.locate_spots(pixels)).tolist() == expected


@BOTH_VIEWPORTS
def test_pointer_shows_the_annotation_and_the_domain(browser, mixed_report, markup, viewport):
    viewer = Viewer(browser, mixed_report, viewport)
    viewer.choose_option("method", 1, "kmeans")
    domains = viewer.read_shown_domains("kmeans", 3)
    points = viewer.locate_spots(viewer.capture_plots()[0])
    indices = viewer.spots.groupby(["label", domains]).head(1).index
    assert markup in set(viewer.spots["label"][indices])
    for index in indices:
        label, domain_name = viewer.read_names_at(points[index])
        assert label == viewer.spots["label"][index]
        assert domain_name.split()[0] == str(domains[index])


def test_pointer_names_the_section(browser, joint_report):
    viewer = Viewer(browser, joint_report)
    width = viewer.get_box(0)["width"]
    points = width * np.array([[0.25, 0.25], [0.75, 0.25], [0.25, 0.75]])
    assert [viewer.read_names_at(point)[0] for point in points] == list(viewer.spots["section"].cat.categories)


def test_pointer_off_the_tissue_names_nothing(browser, joint_report):
    viewer = Viewer(browser, joint_report)
    width = viewer.get_box(0)["width"]
    assert viewer.read_names_at([0.25 * width, 0.25 * width])
    assert viewer.read_names_at([0.8 * width, 0.8 * width]) == []


def test_each_section_has_its_name_above_it(browser, joint_report):
    viewer = Viewer(browser, joint_report)
    box = viewer.get_box(0)
    for index, name in enumerate(viewer.spots["section"].cat.categories):
        label = viewer.find_element(".plot > span", index)
        rect = browser.evaluate("arguments[0].getBoundingClientRect()", label)
        point = (rect["left"] + rect["width"] / 2 - box["left"], rect["bottom"] + 15 - box["top"])
        assert label.get_property("textContent") == name
        assert viewer.read_names_at(point)[0] == name


@BOTH_VIEWPORTS
def test_dragging_pans_both_maps(browser, mixed_report, viewport):
    viewer = Viewer(browser, mixed_report, viewport)
    masks = list(map(compute_tissue_mask, viewer.capture_plots()))
    viewer.send_gesture([(x, 60) for x in range(20, 101, 20)])
    for mask, pixels in zip(masks, viewer.capture_plots(), strict=True):
        expected = np.pad(mask, [(0, 0), (80, 0)])[:, :-80]
        assert compute_overlap(compute_tissue_mask(pixels), expected) > 0.9


@BOTH_VIEWPORTS
def test_wheel_or_pinch_zooms_both_maps(browser, mixed_report, viewport):
    viewer = Viewer(browser, mixed_report, viewport)
    viewer.choose_option("method", 1, "Annotation")
    before, _ = viewer.capture_plots()
    if viewer.is_touch:
        viewer.send_gesture(
            [(70 - step, 80) for step in range(0, 60, 5)], [(90 + step, 80) for step in range(0, 60, 5)]
        )
    else:
        viewer.send_mouse_event((300, 300), type="mouseWheel", deltaX=0, deltaY=-300)
    browser.wait_until(lambda: np.abs(viewer.capture_plots()[0] - before).mean() > 10)
    first, second = (pixels[PLOT_BORDER:-PLOT_BORDER, PLOT_BORDER:-PLOT_BORDER] for pixels in viewer.capture_plots())
    assert compute_tissue_mask(first[:, :2]).mean() > 0.5  # the tissue now reaches the edge
    assert np.abs(first[:, :150] - second[:, :150]).mean() < 10


def test_buttons_zoom_and_reset(viewer):
    original, _ = viewer.capture_plots()
    viewer.find_element("[name=zoom-out]").click()
    area_ratio = compute_tissue_mask(viewer.capture_plots()[0]).sum() / compute_tissue_mask(original).sum()
    viewer.find_element("[name=reset]").click()
    assert area_ratio == pytest.approx(1 / 1.6**2, rel=0.1)
    np.testing.assert_array_equal(viewer.capture_plots()[0], original)


def test_image_is_aligned_with_the_spots(viewer, sample):
    points = viewer.locate_spots(viewer.capture_plots()[0])
    viewer.choose_option("method", 1, "Image")
    viewer.browser.wait_until(lambda: viewer.capture_plots()[1].mean() < 250)
    pixel_size = np.ptp(points[:, 0]) / np.ptp(sample.tissue.coords[:, 0]) / sample.tissue.images[0].scale
    actual = get_colours_at(gaussian_filter(viewer.capture_plots()[1].mean(axis=2), 2 * pixel_size), points)
    (image,) = sample.tissue.images
    expected = get_colours_at(gaussian_filter(image.pixels.mean(axis=2), 2), image.scale * sample.tissue.coords)
    assert spearmanr(actual, expected).statistic > 0.7


def test_map_is_blended_over_the_image(viewer):
    spots_alone, _ = viewer.capture_plots()
    points = viewer.locate_spots(spots_alone)
    viewer.choose_option("method", 1, "Image")
    viewer.find_element("[name=over-image]").click()
    viewer.browser.wait_until(lambda: viewer.capture_plots()[1].mean() < 250)
    blended, image = (get_colours_at(pixels, points) for pixels in viewer.capture_plots())
    assert np.median(np.abs(blended - 0.55 * get_colours_at(spots_alone, points) - 0.45 * image)) < 3


def test_spots_that_were_not_scored_are_pale(viewer):
    points = viewer.locate_spots(viewer.capture_plots()[0])
    viewer.choose_option("method", 1, "nearest-label")
    seed = viewer.read_seed()
    result_id = viewer.report.run.results.query(f"method == 'nearest-label' and seed == {seed}")["result_id"].iloc[0]
    is_pale = get_colours_at(viewer.capture_plots()[1], points).min(axis=1) > 170
    assert list(is_pale) == list(viewer.report.run.read_roles(result_id) != "scored")


def test_single_map_fills_a_phone(browser, mixed_report):
    viewer = Viewer(browser, mixed_report, "phone")
    viewer.find_element("[name=two-maps]").click()
    assert not viewer.find_element(".plot", 1).is_displayed()
    assert viewer.get_box(0)["width"] > 300


@pytest.fixture
def without_webgl(browser):
    source = """{
      const { getContext } = HTMLCanvasElement.prototype;
      HTMLCanvasElement.prototype.getContext = function (type, options) {
        return type === "2d" ? getContext.call(this, type, options) : null;
      };
    }"""
    script = browser.driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": source})
    yield
    browser.driver.execute_cdp_cmd("Page.removeScriptToEvaluateOnNewDocument", script)


def test_viewer_draws_with_webgl(browser, build_report, labelled_data, monkeypatch):
    monkeypatch.setattr("tissuebench.reports.html.viewer.MIN_WEBGL_SPOTS", 0)
    viewer = Viewer(browser, build_report(labelled_data, keeps_data=False, methods="random", seeds=1))
    if not browser.evaluate("[...Bokeh.index].some((view) => view.canvas_view?.webgl)"):
        assert not browser.evaluate("Boolean(document.createElement('canvas').getContext('webgl'))")
        pytest.skip("the browser has no WebGL")
    pixels, _ = viewer.capture_plots()
    legend = viewer.read_legend(0)
    assert get_colours_at(pixels, viewer.locate_spots(pixels)).tolist() == [legend[x] for x in viewer.spots["label"]]


@pytest.mark.usefixtures("without_webgl")  # emulated WebGL takes three times as long as the 2D canvas
def test_viewer_draws_100000_spots(browser, large_report):
    viewer = Viewer(browser, large_report)
    pixels, _ = viewer.capture_plots()
    points = viewer.locate_spots(pixels)
    legend = viewer.read_legend(0)
    distances = np.abs(get_colours_at(pixels, points)[:, None] - np.array(list(legend.values()))).sum(axis=2)
    assert (np.array(list(legend))[distances.argmin(axis=1)] == viewer.spots["label"]).mean() > 0.95
    assert viewer.read_names_at(points[-1])[0] == viewer.spots["label"].iloc[-1]
    assert browser.read_errors() == []
