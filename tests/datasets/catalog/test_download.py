"""Downloads from a loopback server, which holds files in the layouts that their publishers document."""

import hashlib
import io
import json
import re
import shutil
import socket
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tissuebench.datasets.catalog import download, entries
from tissuebench.datasets.catalog.resolve import expand_sources
from tissuebench.datasets.errors import InputError
from tissuebench.datasets.loading import load_sample
from tissuebench.datasets.source import Source
from tissuebench.harness import load_suite
from tissuebench.harness.cli import main
from tissuebench.harness.inputs.samples import build_samples, load_sources

ENTRIES = [entry for name in entries.load_catalog() for entry in entries.get_entries(name)]
CHECKSUMS = entries.load_checksums()
CATALOG_JSON = json.dumps(entries.load_catalog())


class Server:
    """The state of the loopback server."""

    def __init__(self, directory):
        self.directory = directory
        self.requests = []
        self.checksums = {}  # replaces checksums.txt
        self.queued_responses = []  # (status, body) pairs that are sent instead of the files
        self.truncate_files = False

    def get_path(self, url):
        """Return the file that is served for `url`, and create its directory."""
        path = self.directory / url.split("/", 3)[3]
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    state = Server(tmp_path / "served")

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if not state.queued_responses:
                return super().do_GET()
            status, body = state.queued_responses.pop()
            self.send_response(status)
            self.end_headers()
            return self.wfile.write(body)

        def log_request(self, *_):
            state.requests.append(self.path)

        def log_error(self, *_):
            pass

        def copyfile(self, source, target):
            target.write(source.read()[: 100 if state.truncate_files else None])

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=state.directory)) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        redirect_catalog_urls(monkeypatch, http.server_port)
        monkeypatch.setattr(entries, "load_checksums", lambda: state.checksums)
        monkeypatch.setattr(download, "RETRY_DELAY_SECONDS", 0)
        monkeypatch.setenv("TISSUEBENCH_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield state
        http.shutdown()


def redirect_catalog_urls(monkeypatch, port):
    catalog = json.loads(CATALOG_JSON.replace("https://", f"http://127.0.0.1:{port}/"))
    monkeypatch.setattr(entries, "load_catalog", lambda: catalog)


def write_tar(path, members):
    with tarfile.open(path, "w:gz") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


@pytest.fixture
def serve_catalog_entry(server, sample, positions, write_10x_matrix):
    """A function that serves the simulated sample at each URL of an entry, in the format that the URL has."""
    (image,) = sample.tissue.images
    image_side = len(image.pixels)
    png = io.BytesIO()
    Image.fromarray(image.pixels).save(png, "png")
    table = sample.to_spot_table()
    counts = pd.DataFrame(sample.tissue.x.toarray().astype(int), columns=sample.tissue.genes)
    row, column = sample.tissue.grid.T
    spatial_files = {
        "tissue_positions_list.csv": positions.to_csv(index=False, header=False).encode(),
        "tissue_hires_image.png": png.getvalue(),
        "scalefactors_json.json": json.dumps({"tissue_hires_scalef": image.scale}).encode(),
    }
    st_positions = pd.DataFrame({"x": column, "y": row, "pixel_x": table["x"], "pixel_y": table["y"]})
    label_column_by_file = {
        "40038688": "label",
        **dict.fromkeys(["40038637", "40038640", "40038643"], "Region"),
        **dict.fromkeys(["40038526", "40038529", "40038532", "40038535", "40038538"], "Region"),
        **dict.fromkeys(["Mouse_olfa_S1.h5ad", "Mouse_olfa_S2.h5ad"], "annotation"),
        **{"slideseqv2.h5ad": "cluster", "four_i.h5ad": "cluster", "merfish.h5ad": "Cell_class"},
        "mibitof.h5ad": "Cluster",
    }
    sections_by_file = {
        "four_i.h5ad": {"cell_id": np.tile([11, 12, 13], 100)},
        "merfish.h5ad": {"Bregma": np.tile([-4.0, -9.0, -14.0], 100)},
        "mibitof.h5ad": {"library_id": np.tile(["point8", "point16", "point23"], 100)},
    }

    def write_h5ad(path):
        columns = {label_column_by_file[path.name]: sample.labels, **sections_by_file.get(path.name, {})}
        obs = pd.DataFrame(columns, index=sample.spots)
        data = anndata.AnnData(sample.tissue.x, obs, counts.T[[]], obsm={"spatial": sample.tissue.coords})
        if path.name == "merfish.h5ad":
            data.obsm["spatial3d"] = np.c_[sample.tissue.coords, obs["Bregma"]]
        if path.name.startswith("Mouse_olfa"):
            data.layers["count"] = data.X
            data.X = data.X.log1p()
        data.write_h5ad(path)

    def write_loom(path):
        cells = {"CellID": sample.spots.astype("S"), "Region": np.array(sample.labels, dtype="S")}
        cells |= {"X": table["x"].to_numpy(), "Y": table["y"].to_numpy(), "Valid": np.ones(300, dtype=int)}
        with h5py.File(path, "w") as file:
            file["matrix"] = counts.T.iloc[:, [*range(300), 0]]
            file["row_attrs/Gene"] = counts.columns.to_numpy("S")
            for attribute, values in cells.items():  # with one extra cell that is not valid
                file[f"col_attrs/{attribute}"] = np.append(values, np.zeros(1, values.dtype))

    def write_file(path):
        name = path.name
        if name in label_column_by_file:
            write_h5ad(path)
        elif name.endswith("matrix.h5"):
            write_10x_matrix(path)
        elif name.endswith("spatial.tar.gz"):
            write_tar(path, {f"spatial/{member}": content for member, content in spatial_files.items()})
        elif spatial_name := next((member for member in spatial_files if Path(member).stem in name), None):
            path.write_bytes(spatial_files[spatial_name])
        elif name == "barcode_level_layer_map.tsv":
            slice_names = [entry.name[-6:] for entry in ENTRIES if entry.dataset == "dlpfc"]
            layers = pd.concat(table.assign(slice=slice_name) for slice_name in slice_names)
            layers[["spot", "slice", "label"]].to_csv(path, sep="\t", header=False, index=False)
        elif name == "metadata.tsv":
            regions = {"ID": sample.spots, "annot_type": "Tumor", "fine_annot_type": sample.labels}
            pd.DataFrame(regions).to_csv(path, sep="\t", index=False)
        elif name == "stMVC_test_data.zip":
            top_half = [[0, 0], [image_side, 0], [image_side, image_side / 2], [0, image_side / 2]]
            drawing = {
                "shapes": [{"label": "1", "points": top_half}],
                "imageWidth": image_side,
                "imageHeight": image_side,
            }
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("stMVC_test_data/IDC/tissue_hires_image.json", json.dumps(drawing))
        elif name == "Stero-seq.tar.gz":
            counts.T.to_csv(path, sep="\t", compression="gzip")
            xy_table = table[["x", "y"]].to_csv(sep="\t", index_label="label").encode()
            members = {"RNA_counts.tsv.gz": path.read_bytes(), "position.tsv": xy_table, "Cell_GetExp_gene.txt": b"x"}
            root = "Dataset1_LiuLongQi_MouseOlfactoryBulb"
            write_tar(path, {f"{root}/{member}": content for member, content in members.items()})
        elif name.endswith("_selection.tsv"):
            st_positions.assign(new_x=column + 0.1, new_y=row - 0.1).to_csv(path, sep="\t", index=False)
        elif name.endswith("_labeled_coordinates.tsv"):
            labels = st_positions.assign(x=column + 0.1, y=row + 0.2, label=sample.labels)
            labels.to_csv(path, sep="\t", index_label="Row.names")
        elif name.endswith(".tsv.gz"):
            counts.set_axis([f"{x}x{y}" for x, y in zip(column, row, strict=True)]).to_csv(path, sep="\t")
        else:
            assert name.endswith(".loom")
            write_loom(path)

    def serve_entry(name):
        (entry,) = entries.get_entries(name)
        for file_name, url in entry.files.items():
            path = server.get_path(url)
            write_file(path)
            cache_path = f"{entry.directory}/{file_name}"
            if cache_path in CHECKSUMS:
                server.checksums[cache_path] = hashlib.sha256(path.read_bytes()).hexdigest()
        return entry

    return serve_entry


@pytest.mark.parametrize("name", [entry.name for entry in ENTRIES if entry.files])
def test_entry_loads_from_single_download(name, serve_catalog_entry, server, sample):
    entry = serve_catalog_entry(name)
    actual = load_sample(name)
    np.testing.assert_array_equal(actual.tissue.x.toarray(), sample.tissue.x.toarray())
    np.testing.assert_array_equal(actual.tissue.coords[:, :2], sample.tissue.coords)
    assert (actual.name, actual.dataset, actual.donor) == (name, entry.dataset, entry.donor)
    assert bool(actual.tissue.images) == (entry.platform == "Visium")
    assert actual.tissue.coords.shape[1] == (3 if name == "merfish-3d" else 2)
    assert actual.tissue.n_sections == (3 if name in ("merfish", "4i", "mibitof") else 1)
    assert (actual.label_kind == "cell types") == (
        name in ("merfish", "merfish-3d", "4i", "mibitof", "slideseq-hippocampus")
    )
    if name == "breast-idc":
        (image,) = sample.tissue.images
        assert list(actual.labels == "1") == list(sample.tissue.coords[:, 1] * image.scale < len(image.pixels) / 2)
    elif entry.labelled_by:
        assert list(actual.labels) == list(sample.labels)
    else:
        assert actual.labels is None
        assert actual.domains == ((18,) if name == "ovarian" else ())
    load_sample(name)
    assert len(server.requests) == len(entry.files)


def test_every_checksum_belongs_to_catalog_file():
    assert CHECKSUMS.keys() <= {f"{entry.directory}/{name}" for entry in ENTRIES for name in entry.files}


def test_every_url_uses_https():
    assert all(url.startswith("https://") for entry in ENTRIES for url in entry.files.values())


def test_section_loads_by_name(serve_catalog_entry, sample):
    serve_catalog_entry("merfish")
    assert list(load_sample("merfish/-9").spots) == list(sample.spots[1::3])


def test_sections_are_named_after_dataset(serve_catalog_entry):
    serve_catalog_entry("merfish")
    actual = [section.name for section in load_sample("merfish").split_by_section()]
    assert actual == ["merfish/-4", "merfish/-9", "merfish/-14"]


def test_user_settings_override_catalog(serve_catalog_entry):
    serve_catalog_entry("merfish")
    actual = load_sample("merfish", sections="none", labels="none", donor="mine")
    assert actual.tissue.n_sections == 1
    assert actual.labels is None
    assert actual.donor == "mine"


def test_hash_of_unverified_file_is_noted(serve_catalog_entry, server):
    (url,) = serve_catalog_entry("osmfish").files.values()
    expected = hashlib.sha256(server.get_path(url).read_bytes()).hexdigest()
    assert load_sample("osmfish").notes["sha256 of cortex.loom"] == expected


class TestFailedDownload:
    @pytest.fixture(params=["checksum", "missing", "truncated", "offline"])
    def fault(self, request, serve_catalog_entry, server, monkeypatch):
        """Break the download of mibitof. Yields the cache path, the valid content and the expected cause."""
        served_path = server.get_path(*serve_catalog_entry("mibitof").files.values())
        content = served_path.read_bytes()
        with socket.socket() as closed_socket:
            closed_socket.bind(("127.0.0.1", 0))
            if request.param == "checksum":
                served_path.write_bytes(content + b"x")
            elif request.param == "missing":
                served_path.unlink()
            elif request.param == "truncated":
                server.truncate_files = True
            else:
                redirect_catalog_urls(monkeypatch, closed_socket.getsockname()[1])
            cause = {"checksum": "wrong checksum", "missing": "answered 404"}.get(request.param, "connection")
            yield download.get_cache_directory() / "mibitof/mibitof.h5ad", content, cause

    def test_fetch_reports_cause_and_caches_nothing(self, fault, capsys):
        cache_path, _, cause = fault
        assert main(["fetch", "mibitof"]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert cause in line
        assert "/squidpy/mibitof.h5ad" in line
        assert line.endswith(str(cache_path))
        assert not list(cache_path.parent.iterdir())

    def test_fetch_accepts_manual_download(self, fault):
        cache_path, content, _ = fault
        cache_path.parent.mkdir(parents=True)
        cache_path.write_bytes(content)
        assert main(["fetch", "mibitof"]) == 0

    def test_damaged_cached_file_is_preserved(self, fault):
        cache_path, _, _ = fault
        cache_path.parent.mkdir(parents=True)
        cache_path.write_bytes(b"mine")
        with pytest.raises(InputError, match="The cached copy is damaged"):
            load_sample("mibitof")
        assert cache_path.read_bytes() == b"mine"


INVALID_RESPONSES = [(202, b""), (200, b""), (200, b"<!DOCTYPE html><p>Sign in"), (200, b"\x89HDF"), (503, b"")]


@pytest.mark.parametrize("response", INVALID_RESPONSES)
def test_invalid_response_is_never_cached(serve_catalog_entry, server, response):
    serve_catalog_entry("osmfish")
    server.queued_responses += [response] * download.ATTEMPT_COUNT
    with pytest.raises(InputError, match="Cannot download"):
        load_sample("osmfish")
    assert not list((download.get_cache_directory() / "osmfish").iterdir())


@pytest.mark.parametrize("response", INVALID_RESPONSES)
def test_invalid_response_is_retried(serve_catalog_entry, server, response):
    serve_catalog_entry("osmfish")
    server.queued_responses += [response] * (download.ATTEMPT_COUNT - 1)
    assert load_sample("osmfish").tissue.n_spots == 300


@pytest.mark.parametrize("name", ["osmfish", "mibitof"])
@pytest.mark.parametrize(
    "corrupt",
    [lambda _: b"<html>", lambda content: content[:4000], lambda content: content[:200] + bytes(len(content))],
    ids=["web page", "truncated", "zeroed"],
)
def test_damaged_cached_file_is_downloaded_again(serve_catalog_entry, name, corrupt):
    path, _ = download.download_entry(serve_catalog_entry(name))
    damaged_content = corrupt(path.read_bytes())
    path.write_bytes(damaged_content)
    assert load_sample(name).tissue.n_spots == 300
    assert Path(f"{path}.damaged").read_bytes() == damaged_content


def test_github_files_are_pinned_to_commit_and_hash():
    for entry in ENTRIES:
        for name, url in entry.files.items():
            if "githubusercontent" in url:
                assert re.fullmatch(r"[0-9a-f]{40}", url.split("/")[5])
                assert f"{entry.directory}/{name}" in CHECKSUMS


def test_archive_extracts_only_into_its_directory(serve_catalog_entry, server, tmp_path):
    archive = server.get_path(serve_catalog_entry("mouse-olfactory-bulb").files["spatial.tar.gz"])
    with tarfile.open(archive, "w:gz") as tar:
        tar.addfile(tarfile.TarInfo("spatial/../../../stray.txt"), io.BytesIO())
        link = tarfile.TarInfo("spatial/link")
        link.type = tarfile.SYMTYPE
        link.linkname = str(tmp_path)
        tar.addfile(link)
    directory = download.download_entry(*entries.get_entries("mouse-olfactory-bulb"))[0] / "spatial"
    assert list(tmp_path.rglob("stray.txt")) == list(directory.glob("[!.]*")) == [directory / "stray.txt"]


SUITE_OF_CATALOG_NAMES = "data: [dlpfc/151507, {path: dlpfc/151669, domains: 4}, osmfish]"


def test_suite_accepts_catalog_names(serve_catalog_entry, tmp_path):
    for name in ("dlpfc/151507", "dlpfc/151669", "osmfish"):
        serve_catalog_entry(name)
    (tmp_path / "mine.yaml").write_text(SUITE_OF_CATALOG_NAMES)
    samples = build_samples(load_sources(load_suite("mine.yaml"), {}), False)
    actual = [(sample.name, sample.donor, sample.domains) for sample in samples]
    assert actual == [("dlpfc/151507", "Br5292", (3,)), ("dlpfc/151669", "Br5595", (4,)), ("osmfish", "", (3,))]


def test_local_directory_takes_precedence_over_catalog_name(tmp_path):
    (tmp_path / "mine.yaml").write_text(SUITE_OF_CATALOG_NAMES)
    (tmp_path / "osmfish").mkdir()
    assert load_suite("mine.yaml").data[2].path == Path("osmfish")
    assert load_suite(data="osmfish").data[0].path == Path("osmfish")


def test_data_root_replaces_downloads(server, outs_directory, sample, tmp_path, caplog):
    sample.to_spot_table()[["spot", "label"]].to_csv(outs_directory / "labels.csv", index=False)
    shutil.copytree(outs_directory, tmp_path / "copies/151673")
    sample.to_anndata().write_h5ad(tmp_path / "copies/151507.h5ad")
    copies = build_samples(load_sources(load_suite("dlpfc", data_root="copies"), {}), False)
    assert [(copy.name, copy.donor) for copy in copies] == [("dlpfc/151507", "Br5292"), ("dlpfc/151673", "Br8100")]
    for copy in copies:
        assert list(copy.labels) == list(sample.labels)
        assert "local copy" in copy.notes["origin"]
    assert not server.requests
    assert "dlpfc/151508" in caplog.text


def test_real_dlpfc_slice_loads_from_download(server, real_data):
    (entry,) = entries.get_entries("dlpfc/151673")
    directory = real_data / "dlpfc/151673"
    for name, url in entry.files.items():
        if (real_data / "dlpfc" / name).exists():
            shutil.copy(real_data / "dlpfc" / name, server.get_path(url))
    hires = Image.open(directory / "spatial/tissue_lowres_image.png").resize((2000, 2000), Image.Resampling.NEAREST)
    hires.save(server.get_path(entry.files["151673/spatial/tissue_hires_image.png"]), compress_level=1)
    layers = pd.concat(
        pd.read_csv(path).assign(slice=path.parent.name) for path in real_data.glob("dlpfc/*/labels.csv")
    )
    layers = layers[["barcode", "slice", "layer"]].dropna()
    layers.to_csv(server.get_path(entry.files["barcode_level_layer_map.tsv"]), sep="\t", header=False, index=False)
    for name in ("dlpfc/151673/spatial/tissue_positions_list.csv", "dlpfc/151673/spatial/scalefactors_json.json"):
        server.checksums[name] = CHECKSUMS[name]
    assert list(load_sample("dlpfc/151673").labels.codes) == list(load_sample(directory).labels.codes)


def test_real_breast_block_loads_from_download(server, real_data):
    (entry,) = entries.get_entries("breast-block-a")
    directory = real_data / "breast/block_a"
    for name in ("filtered_feature_bc_matrix.h5", "metadata.tsv"):
        shutil.copy(directory / name, server.get_path(entry.files[name]))
    members = {f"spatial/{path.name}": path.read_bytes() for path in directory.glob("*/*")}
    write_tar(server.get_path(entry.files["spatial.tar.gz"]), members)
    server.checksums["breast-block-a/metadata.tsv"] = CHECKSUMS["breast-block-a/metadata.tsv"]
    assert len(load_sample("breast-block-a").labels.categories) == 20


def test_real_mibitof_section_loads_from_download(server, real_data):
    (entry,) = entries.get_entries("mibitof")
    shutil.copy(real_data / "mibitof/mibitof.h5ad", server.get_path(*entry.files.values()))
    assert load_sample("mibitof/point8").tissue.x.shape == (1045, 36)


def test_real_her2st_loads_from_download(server, real_data):
    data = anndata.read_h5ad(real_data / "breast/her2st_A1.h5ad")
    (entry,) = entries.get_entries("her2st/A1")
    counts_path, positions_path, labels_path = map(server.get_path, entry.files.values())
    data[:, :500].to_df().astype(int).to_csv(counts_path, sep="\t")
    obs = data.obs.assign(pixel_x=data.obsm["spatial"][:, 0], pixel_y=data.obsm["spatial"][:, 1])[::-1]
    obs.drop(columns="label").rename(columns={"array_x": "x", "array_y": "y"}).to_csv(
        positions_path, sep="\t", index=False
    )
    obs.rename(columns={"new_x": "x", "new_y": "y"})[["x", "y", "label"]].to_csv(labels_path, sep="\t", index=False)
    actual = load_sample("her2st/A1")
    np.testing.assert_array_equal(actual.tissue.coords, data.obsm["spatial"])
    assert list(actual.labels) == list(data.obs["label"])


def test_data_set_without_a_download_needs_a_local_copy(capsys):
    assert main(["fetch", "st-bulb"]) == 2
    assert "st-bulb has no download. Give --data-root" in capsys.readouterr().err


def test_data_set_without_a_download_is_omitted_beside_others(caplog):
    sources = expand_sources([Source(catalog="st-bulb"), Source(catalog="osmfish")])
    assert [source.catalog for source in sources] == ["osmfish"]
    assert "no local copy: st-bulb" in caplog.text
